import sys

import pytest

from millpond import TooLargeError
from millpond.runtime import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ulimit and cgroups are read on Linux")

GB = 10**9

CAPPED = """
import resource
import numpy as np, psutil
from cases import forecaster, layer, regressor, waves
from millpond import Deep, ESNForecaster, Patches, Search, TooLargeError, datasets

X = waves(300)
model = forecaster().fit(X)
gappy = np.where(np.random.default_rng(0).random((300, 900)) < 0.1, np.nan, 1.0)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
for job in (
    lambda: forecaster(layer(12_000)).fit(X),
    lambda: forecaster(layer(10**5, topology="dense"), readout__solver="cg").fit(X),
    lambda: forecaster(Deep([Deep([Deep(1000)] * 1000)] * 1000)).fit(X),
    lambda: forecaster(patches=Patches(1, 20_000)).fit(np.ones((9, 50_000))),
    lambda: regressor(layer(400)).fit(X, gappy),
    lambda: ESNForecaster(search=Search(10**9, initial=10**9)).fit(X),
    lambda: model.forecast(10**8),
    lambda: model.predict(np.broadcast_to(np.float32(1), (10**8, 2))),
    lambda: datasets.lorenz(10**8),
):
    try:
        job()
    except TooLargeError:
        print("refused")
print(np.allclose(forecaster().fit(X).forecast(5), model.forecast(5)))
"""


def test_work_beyond_a_cap_on_addresses_is_refused_and_other_work_goes_on(child):
    with child(CAPPED) as process:
        output, errors = process.communicate()
    assert (output.split(), errors) == (["refused"] * 9 + ["True"], "")


def v2(folder, limit, used=0, cached=0):
    stat = f"anon 5\nactive_file 0\ninactive_file {cached}\n"
    return {f"{folder}/memory.max": limit, f"{folder}/memory.current": used, f"{folder}/memory.stat": stat}


def v1(folder, limit, used=0, cached=0):
    files = {"limit_in_bytes": limit, "usage_in_bytes": used, "stat": f"active_file 1\ntotal_active_file {cached}\n"}
    return {f"memory/{folder}/memory.{name}": content for name, content in files.items()}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", v2(".", GB, 0.9 * GB, 0.1 * GB)),
        ("0::/pod/app", v2("pod/app", "max") | v2("pod", GB, 0.8 * GB)),
        ("0::/pod/app", v2("pod/app", 0.2 * GB) | v2("pod", GB)),
        ("5:cpu,cpuacct:/a\n4:memory:/docker/a:b\n0::/", v1(".", GB, GB, 0.2 * GB)),
        ("4:memory:/job", v1("job", 0.2 * GB) | v1(".", 2**63 - 4096)),
    ],
)
def test_a_containers_limit_counts_and_its_page_cache_is_free(membership, files, tmp_path, monkeypatch):
    for name, content in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content).replace(".0", ""))
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.free_memory() == 0.2 * GB
    with pytest.raises(TooLargeError, match=r"It needs about 0\.30 GB of memory and 0\.20 GB is free\. Use less\."):
        memory.require_memory(0.3 * GB, "It", "Use less.")
