"""How a model shows itself in a notebook."""

from html import escape
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError


class Displayed(BaseEstimator):
    """Shows its summary once it is fitted, and before that its options, as scikit-learn does."""

    def summary(self) -> str:
        raise NotImplementedError

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        try:
            text = self.summary()
        except NotFittedError:
            return dict(super()._repr_mimebundle_(**kwargs))
        title, _, rest = escape(text).partition("\n")
        return {"text/plain": text, "text/html": f'<pre style="white-space: pre-wrap"><b>{title}</b>\n{rest}</pre>'}

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")
