import subprocess

import numpy as np
import pandas as pd
import pytest
from compiled_c import Compiled, gcc, needs_gcc
from sklearn.exceptions import NotFittedError
from variants import CALLABLE, REGRESSORS, SERIES, TARGETS, regressor, reservoir

from millpond import ESNClassifier, ESNForecaster, ESNRegressor, ReservoirTransformer, TableForecaster, export_c
from millpond.cli import main

AWKWARD = ['say "hi"\\', "*/ #error\n/* ??/", "température 温度1", "%s $name ${NAME}"]


@pytest.fixture(scope="module")
def model():
    return regressor(REGRESSORS["plain"]).fit(SERIES, TARGETS)


@needs_gcc
def test_names_and_labels_stay_text(tmp_path):
    frames = [pd.DataFrame(SERIES[start : start + 9], columns=AWKWARD) for start in range(8)]
    model = ESNClassifier(reservoir(), representation="mean").fit(frames, AWKWARD * 2)
    compiled = Compiled(model, tmp_path, "2 $real (é);.c")
    assert compiled.export.name == "model_2_real"
    assert compiled.texts("input_names", 4) == AWKWARD
    assert compiled.texts("labels", 4) == sorted(AWKWARD)


@needs_gcc
def test_the_command_writes_test_vectors_that_notice_a_wrong_model(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save('my "pump".esn')
    assert main(["export", 'my "pump".esn', "--precision", "float"]) == 0
    assert "Wrote my_pump.h." in capsys.readouterr().err
    source = tmp_path / "my_pump.c"
    for change, status in (("tanhf", 0), ("atanf", 1)):
        source.write_text(source.read_text().replace("tanhf", change))
        gcc(source, "my_pump_test.c", "-fsanitize=undefined", "-fno-sanitize-recover", "-o", "check")
        assert subprocess.run([tmp_path / "check"], capture_output=True).returncode == status


@needs_gcc
def test_two_models_link_together_and_need_only_the_maths_library(model, tmp_path):
    sources = [export_c(model, tmp_path / f"{name}.c").source for name in ("members", "Block")]
    gcc("-shared", "-fPIC", "-fno-stack-protector", *sources, "-o", tmp_path / "both.so")
    listing = subprocess.run(["nm", "-u", tmp_path / "both.so"], capture_output=True, text=True).stdout
    needed = {
        line.split()[1].split("@")[0].strip("_").removesuffix("_chk") for line in listing.splitlines() if " U " in line
    }
    assert {"tanh"} <= needed <= {"tanh", "sin", "memcpy", "memset"}


@needs_gcc
def test_a_source_does_not_compile_with_the_header_of_another_export(model, tmp_path):
    header = export_c(ESNRegressor(reservoir(7)).fit(SERIES, TARGETS), tmp_path / "net.c").header
    stale, source = header.read_text(), export_c(model, tmp_path / "net.c").source
    header.write_text(stale)
    with pytest.raises(AssertionError, match="another export"):
        gcc("-fsyntax-only", source)


@needs_gcc
def test_flags_that_would_remove_the_checks_are_refused(model, tmp_path):
    source = export_c(model, tmp_path / "net.c").source
    with pytest.raises(AssertionError, match="-fno-finite-math-only"):
        gcc("-fsyntax-only", "-ffast-math", source)
    gcc("-fsyntax-only", "-ffast-math", "-fno-finite-math-only", source)


def test_float_is_not_judged_on_inputs_of_an_unknown_range(tmp_path):
    model = regressor(REGRESSORS["plain"], normalize=None).fit(SERIES, TARGETS)
    with pytest.raises(ValueError, match="does not know the range"):
        export_c(model, tmp_path / "net.c", precision="float")
    assert export_c(model, tmp_path / "net.c", precision="float", sample=SERIES).error < 1e-3


def test_only_its_own_files_are_replaced(model, tmp_path):
    first = export_c(model, tmp_path / "net.c").source.read_bytes()
    assert export_c(model, tmp_path / "net.c").source.read_bytes() == first
    (tmp_path / "main.h").write_text("int mine;")
    with pytest.raises(FileExistsError, match="did not write it"):
        export_c(model, tmp_path / "main.c")
    assert [path.read_text() for path in tmp_path.glob("main*")] == ["int mine;"]


def test_a_sample_becomes_the_test_inputs(model, tmp_path):
    assert repr(float(SERIES[3, 2])) in export_c(model, tmp_path / "net.c", sample=SERIES).test.read_text()


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("net.txt", {}, "must end in .c"),
        ('a"b.c', {}, "cannot #include"),
        ("net.c", {"name": "x; int y"}, "name must be a letter"),
        ("net.c", {"precision": "half"}, "precision must be one of"),
        ("net.c", {"precision": "float", "tolerance": 1e-9}, "lose its accuracy"),
        ("net.c", {"sample": TARGETS}, "has 2 features"),
    ],
)
def test_bad_options(model, file, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        export_c(model, tmp_path / file, **options)
    assert not list(tmp_path.iterdir())


def test_float_may_not_outweigh_a_small_held_out_error(tmp_path):
    model = ESNForecaster(reservoir(40, input_scaling=0.05)).fit(np.sin(0.3 * np.arange(400)) + 100)
    assert 1e-5 < export_c(model, tmp_path / "net.c", precision="float", tolerance=1e-3).error < 1e-3
    with pytest.raises(ValueError, match="the tolerance is 1e-05"):
        export_c(model, tmp_path / "net.c", precision="float")


def test_what_cannot_be_exported_says_why(tmp_path):
    for model, message in [
        (regressor(CALLABLE).fit(SERIES, TARGETS), "'softmax' is a Python function"),
        (ESNClassifier(reservoir(), bidirectional=True).fit(SERIES, TARGETS[:, 0] > 0), "from later steps"),
        (TableForecaster(3), "calendars"),
        (ReservoirTransformer(), "ReservoirTransformer cannot be exported"),
    ]:
        with pytest.raises(ValueError, match=message):
            export_c(model, tmp_path / "net.c")
    with pytest.raises(NotFittedError):
        export_c(ESNRegressor(), tmp_path / "net.c")
