import os
import shutil
import threading

import pytest


@pytest.fixture(scope="session")
def address():
    """Of a builder that runs in a thread."""
    server = pytest.importorskip("millpond.builder.server")
    listener = server.listen(0)
    running = server.make_server(listener)
    thread = threading.Thread(target=running.run, args=[[listener]], daemon=True)
    thread.start()
    yield f"http://{server.HOST}:{listener.getsockname()[1]}"
    running.should_exit = True
    thread.join()


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver on the PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    as_root = ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in [*flags.split(), "disable-sync", "disable-dev-shm-usage", "window-size=1500,1000", *as_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened
