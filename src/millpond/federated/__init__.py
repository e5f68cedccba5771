"""One model from several owners' data, with no row changing hands.

    summaries = [summarize(estimator, *data) for each owner]
    agreement = agree(summaries)
    contributions = [agreement.contribute(*data) for each owner]
    model = merge(contributions)

`fit` does all of it in one process. `data` is whatever the estimator's own `fit` takes.
"""

from millpond.federated.agreement import Agreement, Contribution, agree
from millpond.federated.averaging import fedavg
from millpond.federated.ensembles import ensemble
from millpond.federated.merging import merge
from millpond.federated.rehearsal import choose, rehearse, shortlist
from millpond.federated.rounds import fit
from millpond.federated.summaries import Summary, summarize
from millpond.federated.tuning import settings_of, tune

__all__ = [
    "Agreement",
    "Contribution",
    "Summary",
    "agree",
    "choose",
    "ensemble",
    "fedavg",
    "fit",
    "merge",
    "rehearse",
    "settings_of",
    "shortlist",
    "summarize",
    "tune",
]
