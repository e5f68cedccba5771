import subprocess
import sys

import cases

SECOND_PROCESS = """
import sys, millpond
assert not {"sklearn", "numba"} & sys.modules.keys()
from millpond.kernels.loop import advance
millpond.load(sys.argv[1]).forecast(3)
assert advance.stats.cache_hits and not advance.stats.cache_misses
"""


def test_a_second_process_imports_lazily_loads_a_model_and_compiles_nothing(tmp_path):
    cases.forecaster().fit(cases.waves()).save(tmp_path / "model.esn")
    done = subprocess.run([sys.executable, "-c", SECOND_PROCESS, tmp_path / "model.esn"], capture_output=True)
    assert done.returncode == 0, done.stderr
