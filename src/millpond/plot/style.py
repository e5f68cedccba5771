"""The figures' colours and layout."""

from typing import TYPE_CHECKING, Any

from millpond.extras import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 12
HISTORY, FORECAST, RUN, SPARE = "#444444", "#0072b2", "#e69f00", "#999999"
TITLE: dict[str, Any] = {"loc": "left", "fontsize": 10, "parse_math": False}
LEGEND: dict[str, Any] = {"loc": "outside lower center", "ncols": 6, "frameon": False}


def new_figure(width: float, height: float) -> "Figure":
    return require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")


def new_grid(panels: int) -> tuple["Figure", list[Any]]:
    columns = 1 if panels <= 4 else 2
    rows = -(-panels // columns)
    figure = new_figure(5 + 5 * columns, 1.8 + 1.5 * rows)
    return figure, [plain(figure.add_subplot(rows, columns, place + 1)) for place in range(panels)]


def plain(axis: Any) -> Any:
    axis.spines[["top", "right"]].set_visible(False)
    axis.grid(alpha=0.25)
    return axis
