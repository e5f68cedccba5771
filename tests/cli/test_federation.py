import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stored_cases import mapping, waves

from millpond import ESNRegressor, Reservoir, Search, load
from millpond.cli import main
from millpond.federated import Agreement, tune

SITES = {"north": 500, "south": 260, "west": 330}


def table(rows):
    X, y = mapping(rows, rows)
    days = pd.date_range("2020-01-01", periods=rows)
    return pd.DataFrame({"day": days, "u": X[:, 0], "v": X[:, 1], "y": y[:, 1], "level": waves(rows, 1, rows)[:, 0]})


def run(line):
    return main(line.split())


def federate(roles):
    def quickly(model, **data):
        return tune(model.set_params(reservoir=Reservoir(150), search=Search(4)), **data)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("millpond.federated.tune", quickly)
        for site in SITES:
            assert run(f"summarize {site}.csv {roles} -o {site}.summary") == 0
    assert run("agree north.summary south.summary west.summary -o all.agreement") == 0
    for site in SITES:
        assert run(f"contribute {site}.csv --agreement all.agreement -o {site}.stats") == 0


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Three owners' statistics. One saves its file with other separators, case, and order of rows and columns."""
    folder = tmp_path_factory.mktemp("owners")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for site, rows in SITES.items():
            table(rows).to_csv(f"{site}.csv", index=False)
        table(SITES["west"]).iloc[::-1, ::-1].rename(columns=str.upper).to_csv("west.csv", index=False, sep=";")
        federate("--inputs u,v --target y")
    return folder


@pytest.fixture
def folder(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "copy"))


def test_the_merged_model_is_the_pooled_one(folder, capfd):
    assert run("merge west.stats north.stats south.stats --agreement all.agreement -o m.esn") == 0
    assert run("predict north.csv --model m.esn") == 0
    found, tables = pd.read_csv(io.StringIO(capfd.readouterr().out)).y, [table(rows) for rows in SITES.values()]
    pooled = ESNRegressor(**load("m.esn").best_params_).fit([t[["u", "v"]] for t in tables], [t.y for t in tables])
    np.testing.assert_allclose(found[300:], pooled.predict(tables[0][["u", "v"]])[300:], atol=1e-6)
    np.testing.assert_allclose(found[100:], tables[0].y[100:], atol=0.2)


def test_a_forecaster_continues_an_owners_file(folder, capfd):
    federate("--target level")
    assert run("merge north.stats south.stats west.stats -o m.esn") == 0
    table(SITES["north"])[:-10].to_csv("past.csv", index=False)
    assert run("forecast past.csv --model m.esn --horizon 10") == 0
    found = pd.read_csv(io.StringIO(capfd.readouterr().out))
    np.testing.assert_allclose(found.level, table(SITES["north"]).level[-10:], atol=0.4)
    assert run("forecast --model m.esn --horizon 10") == 1
    table(300).drop(150).to_csv("gap.csv", index=False)
    assert run("contribute gap.csv --agreement all.agreement -o gap.stats") == 1
    assert "Time jumps" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("north.stats", "same data"),
        ("again.stats", "north.stats and again.stats come from the same data"),
        ("other.stats", "other.stats comes from another network"),
        ("cut.stats", "cut.stats cannot be read as a millpond statistics file: it is damaged or cut short"),
        ("south.summary", "its kind is 'summary'"),
        ("south.csv", "another kind of file"),
    ],
)
def test_merge_refuses(folder, capfd, second, message):
    run("contribute north.csv --agreement all.agreement -o again.stats")
    run("agree north.summary south.summary west.summary --seed 1 -o other.agreement")
    run("contribute south.csv --agreement other.agreement -o other.stats")
    Path("cut.stats").write_bytes(Path("south.stats").read_bytes()[:-8])
    assert run(f"merge north.stats {second} -o m.esn") == 1
    assert message in capfd.readouterr().err
    assert not Path("m.esn").exists()


def test_few_rows_are_written_only_on_request(folder, capfd):
    table(130).to_csv("few.csv", index=False)
    line = "contribute few.csv --agreement all.agreement -o few.stats"
    assert run(line) == 1
    assert "would reveal the data" in capfd.readouterr().err
    assert not Path("few.stats").exists()
    assert run(f"{line} --allow-few-rows") == 0


def test_settings_come_from_a_model_or_from_flags(folder):
    assert run("merge north.stats south.stats --ridge 0.5 -o m.esn") == 0
    assert run("agree north.summary south.summary --like m.esn --units 17 -o b.agreement") == 0
    blank = Agreement.load("b.agreement").blank
    assert (load("m.esn").ridge_, blank.reservoir_.units) == (0.5, 17)
    assert blank.reservoir_.leak_rate == load("m.esn").reservoir_.leak_rate
    assert run("merge north.stats south.stats -o north.stats") == 1
