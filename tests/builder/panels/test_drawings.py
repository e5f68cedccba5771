from xml.etree import ElementTree

import pytest
from builder_cases import FIXED, SMALL, outlined

from millpond.builder.panels import folded, record, unfolded

FIELD = {"system": "lorenz96", "sites": 12, "layout": "patches", "size": 3}


def shapes(panel, *styles, **query):
    drawing = ElementTree.fromstring(f"<p>{panel.draw(outlined(**SMALL | query)[1])}</p>")[0]
    return [each for each in drawing if set(styles) <= set(each.get("class").split())]


def test_halos_at_the_edges_wrap_or_read_zero():
    # One at each edge of the domain, and the two cells of the first patch's input.
    for periodic, present, absent in (("true", "wrapped", "zero"), ("false", "zero", "wrapped")):
        assert sum(path.get("d").count("z") for path in shapes(folded, present, **FIELD, periodic=periodic)) == 2 + 2
        assert not shapes(folded, absent, **FIELD, periodic=periodic)


@pytest.mark.parametrize("panel", [folded, unfolded])
@pytest.mark.parametrize(
    ("style", "with_it", "without"),
    [
        ("skip", {}, {"skip": "False"}),
        ("leak", {}, FIXED | {"leak_rate": 1}),
        ("bias", {}, {"bias_scaling": 0}),
        ("parameter", {"parameters": 0}, {}),
        ("unobserved", {"observed": 0}, {}),
        ("c3", FIELD | {"shared": "false"}, FIELD),
    ],
)
def test_a_part_is_drawn_only_if_it_is_there(panel, style, with_it, without):
    assert shapes(panel, style, **with_it)
    assert not shapes(panel, style, **without)


def test_the_record_is_to_scale_with_a_row_for_each_fold():
    query = {"rows": 1001, "washout": 100, "strategy": "walk_forward", "folds": 3, "length": 50}
    whole, runs = shapes(record, "train", **query)[0], shapes(record, "run", **query)
    left, step = float(whole.get("x")), float(whole.get("width")) / 1000
    assert [round((float(run.get("x")) - left) / step) for run in runs] == [850, 900, 950]
    assert len({run.get("y") for run in runs}) == 3
