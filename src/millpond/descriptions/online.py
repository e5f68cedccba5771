"""The readout that learns row by row."""

from dataclasses import KW_ONLY, fields

from millpond.descriptions.options import check_among, check_flag, check_number, description
from millpond.descriptions.readout import Readout


@description
class OnlineReadout(Readout):
    """A readout that adapts with every row. Nothing is validated, so "auto" options take conventional values.

    It has the options of `Readout`, but for `solver`.

    Parameters
    ----------
    ridge
        For "rls", a number above 0. "auto" is 1e-6, or 0.01 with `force`. It does not fade under `forgetting`.
    rule
        "rls" (recursive least squares) or "lms" (least mean squares).
    forgetting
        For "rls", in (0, 1]: a row that is k rows old has weight forgetting^k. With 1 the result is the ridge solution.
    learning_rate, normalized
        For "lms", the step size, and whether it is divided by the features' squared norm. A normalised step is stable
        for any rate below 2.
    force
        Feed the network its own outputs while it learns, in place of the true ones (Sussillo & Abbott 2009).
    """

    _: KW_ONLY
    rule: str = "rls"
    forgetting: float = 1.0
    learning_rate: float = 0.5
    normalized: bool = True
    force: bool = False

    def check(self) -> None:
        """Refuse bad values, and values that the rule would ignore."""
        rule = check_among("rule", self.rule, ("rls", "lms"))
        check_number("forgetting", self.forgetting, 0, 1, above=True)
        check_number("learning_rate", self.learning_rate, 0, 2 if self.normalized else float("inf"), above=True)
        check_flag("normalized", self.normalized)
        check_flag("force", self.force)
        for name in ("solver", *(("ridge", "forgetting") if rule == "lms" else ("learning_rate", "normalized"))):
            if getattr(self, name) not in (getattr(OnlineReadout, name), 0.0 if name == "ridge" else None):
                raise ValueError(f"OnlineReadout(rule={rule!r}) has no use for {name}; leave it out.")

    def offline(self) -> Readout:
        """The readout with the same features, solved at once."""
        return Readout(**{field.name: getattr(self, field.name) for field in fields(Readout)})
