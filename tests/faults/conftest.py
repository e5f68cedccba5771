import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest


@pytest.fixture
def child():
    """Runs Python code in another process, beside the tests' own modules, and kills it if it hangs."""

    @contextmanager
    def started(code):
        command, pipes = [sys.executable, "-c", code], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=Path(__file__).parent.parent, text=True, **pipes) as process:
            watchdog = threading.Timer(240, process.kill)
            watchdog.start()
            try:
                yield process
            finally:
                watchdog.cancel()
                process.kill()

    return started
