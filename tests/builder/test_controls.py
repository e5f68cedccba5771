import pytest
from builder_cases import declared

from millpond import ESNForecaster, Patches
from millpond.builder.sources import script

FIELD = {"system": "lorenz96", "sites": 12, "layout": "patches"}


def control(name, **query):
    return next(each for each in declared(**query)[0].controls if each.name == name)


def test_an_untouched_page_has_the_defaults_of_the_library():
    form, setup = declared()
    assert form.query == {}
    assert setup.model.make().get_params() == ESNForecaster().get_params()
    assert "model = ESNForecaster()\n" in script(setup.source, setup.model)


def test_the_code_lists_only_what_differs():
    _, setup = declared(units=50, connections=10, layers=2, activation="sin", normalize="None", stride=1)
    assert setup.model.code() == 'ESNForecaster(\n    Deep(2, units=50, activation="sin"),\n    normalize=None,\n)'


def test_every_control_changes_the_code():
    pages = [{"parameters": 0, "seeds": 2, "leak_kind": "uniform", "ridge_is": "range"}, FIELD | {"sites": 16}]
    for page in [*pages, {"system": "kuramoto_sivashinsky", "leak_rate_is": "fixed"}]:
        form, setup = declared(**page)
        for each in form.controls:
            pool = [value for value, _ in each.options if value != "file"] or ["true", "false"]
            if each.kind == "number":
                pool = ["24"] if each.attributes["step"] == 1 else ["0.15", "30"]
                pool = ["3"] if each.name == "seeds" else pool
            others = (declared(**page | {each.name: value})[1] for value in pool if value != each.value)
            assert any(script(o.source, o.model) != script(setup.source, setup.model) for o in others), each.name


@pytest.mark.parametrize("periodic", [True, False])
def test_exactly_the_valid_patches_are_offered(periodic):
    def is_valid(size, halo):
        try:
            return bool(Patches(size, halo, periodic=periodic).windows((12,)))
        except ValueError:
            return False

    page = FIELD | {"periodic": str(periodic).lower()}
    sizes = [size for size, _ in control("size", **page).options]
    offered = {(int(size), int(halo)) for size in sizes for halo, _ in control("halo", **page, size=size).options}
    assert offered == {(size, halo) for size in range(20) for halo in range(20) if is_valid(size, halo)}


def test_a_choice_that_no_longer_fits_moves_to_the_nearest():
    assert declared(**FIELD, size=7, halo=9)[0].query.items() >= {"size": "6", "halo": "3"}.items()
    assert declared(activation="__import__('os')", size=3, unknown=1)[0].query == {}


@pytest.mark.parametrize("text", ["0", "2.5", "nan", "1e99", "many"])
def test_a_bad_number_is_named_and_kept(text):
    units = control("units", units=text)
    assert units.error.startswith("Units must be a whole number from 1 to")
    assert units.value == text
