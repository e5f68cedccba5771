import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import layer, waves
from table_samples import shops

from millpond import ESNForecaster, Readout, TableForecaster, save
from millpond.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "elnino.csv"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a command line in a folder that holds sales.csv, its next week, and both in whole.csv."""
    monkeypatch.chdir(tmp_path)
    table = shops(2, 70)
    later = table.date > "2021-05-02"
    table[~later].to_csv("sales.csv", index=False)
    table[later].drop(columns="y").to_csv("next.csv", index=False)
    table.assign(y=table.y.mask(later)).to_csv("whole.csv", index=False)

    def runner(line, fails=False):
        status = main(line.split())
        out, err = capfd.readouterr()
        assert bool(status) == fails, err
        return out, err

    return runner


def parsed(text):
    return pl.read_csv(io.StringIO(text))


def test_the_example_needs_only_a_horizon(run):
    out, err = run(f"forecast {EXAMPLE} --horizon 24 --plot f.png")
    expected = TableForecaster(24).fit(pl.read_csv(EXAMPLE)).forecast()
    assert parsed(out)["month"][0] == "2011-01-01"
    assert parsed(out).drop("month").equals(expected.drop("month"))
    assert all(part in err for part in ("Time: month, monthly", "Target temperature", "held-out MASE", "naive"))
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")


def test_the_future_comes_from_a_file_or_from_empty_rows_and_a_saved_model_agrees(run):
    roles = "--horizon 7 --target Y --covariates promotion"
    out, err = run(f"forecast sales.csv {roles} --future next.csv")
    assert "2 series by shop" in err
    assert "Not used: weather" in err
    assert run(f"forecast whole.csv {roles}")[0] == out
    run(f"fit sales.csv {roles} --model m.esn")
    assert run("forecast --model m.esn --future next.csv --plot f.svg")[0] == out
    assert run("forecast whole.csv --model m.esn")[0] == out
    assert "Known ahead: promotion" in run("info m.esn")[0]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_each_format_is_written_and_read(run, suffix):
    assert run(f"forecast sales.csv --horizon 20 --target y --levels none --output out.{suffix}")[0] == ""
    found, _ = run(f"info out.{suffix}")
    assert all(part in found for part in ("40 in 2 series by shop", "date, daily", "Targets: y"))


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("sales.csv").read_bytes())))
    assert run("forecast - --horizon 3")[0] == run("forecast sales.csv --horizon 3")[0]


def test_a_backtest_reports_its_scores_and_forecasts(run):
    scores = parsed(
        run("backtest sales.csv --horizon 7 --origins 2 --target y --covariates promotion --forecasts f.csv")[0]
    )
    forecasts = pl.read_csv("f.csv")
    assert scores["rmse"][0] == pytest.approx(((forecasts["y"] - forecasts["y_actual"]) ** 2).mean() ** 0.5)
    assert scores["mase"][0] < scores["naive_mase"][0] / 2
    assert (len(forecasts), scores.columns[-2:]) == (28, ["coverage_80", "coverage_95"])


def test_an_undated_series_is_continued(run):
    times = np.arange(420) / 4
    pd.DataFrame({"t": times, "x": np.sin(times)})[:400].to_csv("wave.csv", index=False)
    out, err = run("forecast wave.csv --horizon 20 --units 30 --plot f.png")
    np.testing.assert_allclose(parsed(out), np.column_stack([times, np.sin(times)])[400:], atol=1e-3)
    assert "held-out MASE" in err
    np.save("wave.npy", np.sin(times[:300]))
    np.save("longer.npy", np.sin(times[:400]))
    run("fit wave.npy --units 30 --model m.esn")
    run("forecast longer.npy --model m.esn --horizon 20 --output out.npy")
    np.testing.assert_allclose(np.load("out.npy").ravel(), np.sin(times[400:]), atol=1e-3)
    scores = parsed(run("backtest wave.npy --horizon 20 --units 30")[0])
    assert scores["rmse"][0] < 1e-3 < scores["naive_rmse"][0]


def test_inputs_are_mapped_to_outputs_in_order_of_time(run):
    u = np.random.default_rng(0).uniform(size=400)
    table = pd.DataFrame({"step": np.arange(400), "u": u, "v": np.roll(u, 2)})
    table[:300].to_csv("train.csv", index=False)
    table[300:][::-1].drop(columns="v").to_csv("new.csv", index=False)
    assert "held-out RMSE" in run("fit train.csv --inputs u --units 30 --model m.esn")[1]
    found = parsed(run("predict new.csv --model m.esn")[0])
    assert found.columns == ["step", "v"]
    np.testing.assert_allclose(found["v"][:70], table.v[:329:-1], atol=0.02)
    assert "millpond predict" in run("forecast --model m.esn --horizon 2", fails=True)[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast sales.csv", "--horizon"),
        ("forecast sales.csv --horizon 0", "--horizon"),
        ("forecast sales.csv --horizon 3 --horizn 2", "--horizn"),
        ("forecast absent.csv --horizon 3", "absent.csv: No such file"),
        ("forecast sales.csv --horizon 3 --target sales", "no column 'sales'"),
        ("forecast sales.csv --horizon 3 --target shop", "not a number (lines 2, 3"),
        ("forecast sales.csv --horizon 3 --covariates promotion", "--future"),
        ("forecast sales.csv --horizon 9 --covariates promotion --future next.csv", "s0 2021-05-10"),
        ("forecast repeated.csv --horizon 3", "is repeated (lines 3, 128)"),
        ("forecast sales.csv --horizon 3 --plot nowhere/f.png", "folder does not exist"),
        ("forecast sales.csv --horizon 3 --plot next.csv", "Use .png"),
        ("forecast sales.csv --horizon 3 --levels 0.8", "percent"),
        ("forecast sales.csv --horizon 3 --timezone Mars", "not a time zone"),
        ("forecast sales.csv --model next.csv", "another kind of file"),
        ("forecast kept.csv --horizon 3", "also another"),
        ("fit sales.csv", "Cannot save a model as kept.csv"),
        ("backtest sales.csv --horizon 7 --origins 50", "fewer origins"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_no_file(run, line, message):
    lines = Path("sales.csv").read_text().splitlines(keepends=True)
    Path("kept.csv").write_text("".join(lines))
    Path("repeated.csv").write_text("".join([*lines, lines[2]]))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = run(f"{line} --output kept.csv", fails=True)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "millpond", "--help"], capture_output=True, text=True
    )
    assert "backtest" in done.stdout
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"numpy", "polars", "sklearn", "numba"}


def test_a_future_file_takes_its_date_order_from_the_history(run):
    for name in ("sales", "next"):
        pd.read_csv(f"{name}.csv", parse_dates=["date"]).to_csv(f"{name}_dmy.csv", index=False, date_format="%d/%m/%Y")
    line = "forecast sales{0}.csv --horizon 7 --covariates promotion --future next{0}.csv"
    assert parsed(run(line.format("_dmy"))[0])["date"].equals(parsed(run(line.format(""))[0])["date"])


def test_a_few_undated_rows_are_enough(run):
    Path("few.csv").write_text("y\n" + "\n".join(map(str, range(10, 18))))
    assert parsed(run("forecast few.csv --horizon 2")[0])["y"].to_list() == pytest.approx([18, 19])


def test_a_file_without_a_fitted_model_is_named(run):
    save(TableForecaster(3), "blank.esn")
    ESNForecaster(layer(), readout=Readout(0.1)).fit(waves(60)).stream().save("stream.esn")
    assert "blank.esn holds a model that has not been fitted" in run("forecast --model blank.esn", fails=True)[1]
    assert "not a model" in run("forecast --model stream.esn --horizon 2", fails=True)[1]
