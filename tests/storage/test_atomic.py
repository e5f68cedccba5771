"""A save that fails, is killed or meets another leaves whole files."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cases
import numpy as np
import pytest
from cases import waves

from millpond import export_c, federated, load
from millpond.cli import main
from millpond.storage.atomic import write_atomically


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextlib.contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def in_a_process(code, folder):
    start = "import os, signal; from millpond.storage.atomic import write_atomically\n"
    return subprocess.run([sys.executable, "-c", start + code], cwd=folder, capture_output=True, text=True, timeout=120)


def statistics(model):
    return federated.agree([federated.summarize(model, waves())]).contribute(waves())


SAVERS = {
    "model": lambda model, path: model.save(path),
    "stream": lambda model, path: model.stream().save(path),
    "statistics": lambda model, path: statistics(model).save(path),
    "export": export_c,
}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_a_full_disk_leaves_the_earlier_files_and_no_litter(save, tmp_path):
    first, second = (cases.forecaster(random_state=seed).fit(waves()) for seed in range(2))
    save(first, tmp_path / "kept.c")
    before = contents(tmp_path)
    with files_of_at_most(2000), pytest.raises(OSError, match=r"too large.*kept\.c"):
        save(second, tmp_path / "kept.c")
    assert contents(tmp_path) == before


def test_an_export_that_fails_on_its_last_file_replaces_none(tmp_path, monkeypatch):
    def fsync(descriptor):
        if len(list(tmp_path.glob(".*.part"))) == 3:
            raise OSError(28, "No space left on device")

    export_c(cases.forecaster().fit(waves()), tmp_path / "net.c")
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=r"No space.*net_test\.c"):
        export_c(cases.forecaster(cases.layer(9)).fit(waves()), tmp_path / "net.c")
    assert contents(tmp_path) == before


def test_the_command_reports_a_full_disk_in_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cases.forecaster().fit(waves()).save("m.esn")
    assert main(["forecast", "--model", "m.esn", "--horizon", "3", "-o", "out.csv"]) == 0
    before, _ = contents(tmp_path), capsys.readouterr()
    with files_of_at_most(2000):
        assert main(["forecast", "--model", "m.esn", "--horizon", "300", "-o", "out.csv"]) == 1
    assert (capsys.readouterr().err, contents(tmp_path)) == ("millpond: out.csv: File too large.\n", before)


def test_a_killed_save_leaves_the_earlier_files(tmp_path):
    write_atomically({tmp_path / "a": [b"old a"], tmp_path / "b": [b"old b"]})
    code = """
def pieces():
    yield bytes(100_000)
    os.kill(os.getpid(), signal.SIGKILL)
write_atomically({"a": [b"new a"], "b": pieces()})"""
    assert in_a_process(code, tmp_path).returncode == -signal.SIGKILL
    assert [(tmp_path / name).read_bytes() for name in "ab"] == [b"old a", b"old b"]


@pytest.mark.parametrize("locked", ["", "model"])
def test_a_read_only_folder_or_file_is_left_alone(locked):
    with tempfile.TemporaryDirectory() as name:  # Another user can reach this one.
        (folder := Path(name)).chmod(0o777)
        (folder / "model").write_bytes(b"old")
        (folder / "model").chmod(0o666)
        (folder / locked).chmod(0o555)
        done = in_a_process('os.setuid(os.getuid() or 65534); write_atomically({"model": [b"new"]})', folder)
        assert done.stderr.endswith("Permission denied: 'model'\n")
        assert contents(folder) == {"model": b"old"}


def test_saving_follows_a_link_and_keeps_the_permissions_and_the_owner(tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")
    os.chown(path, os.getuid() or 65534, os.getgid() if os.getuid() else 65534)
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    before = path.stat()
    write_atomically({link: [b"new"]})
    assert (path.read_bytes(), link.is_symlink()) == (b"new", True)
    assert all(getattr(path.stat(), each) == getattr(before, each) for each in ("st_mode", "st_uid", "st_gid"))


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically({pipe: [b"a", b"b"]})
        assert (reader.read(), pipe.is_fifo()) == (b"ab", True)


@pytest.mark.parametrize("name", ["folder", "absent/model", "file/model", "loop", "n" * 300])
def test_a_path_that_cannot_be_written_is_named(name, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match=name):
        write_atomically({tmp_path / name: [b"new"]})
    assert len(list(tmp_path.rglob("*"))) == 3


def test_saves_to_one_path_at_the_same_time_are_each_whole(tmp_path):
    models, path = [cases.forecaster(cases.layer(units)).fit(waves()) for units in (10, 60)], tmp_path / "model.esn"

    def save_and_load(turn):
        models[turn % 2].save(path)
        return load(path).coef_

    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(save_and_load, range(24)))
    assert all(any(np.array_equal(each, model.coef_) for model in models) for each in found)
    assert list(tmp_path.iterdir()) == [path]
