"""How long the builder's page takes to redraw after a change, in Chromium: python benchmarks/builder.py

The time runs from the control's event to the first frame after the new panels are in place.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time

from selenium import webdriver

PAGES = {
    "Defaults": "",
    "Fixed reservoir, 5 sequences": "spectral_radius_is=fixed&input_scaling_is=fixed&leak_rate_is=fixed&parameters=0,1",
    "16 independent patches, 3 layers": "system=kuramoto_sivashinsky&layout=patches&shared=false&layers=3",
    "512 patches, 6 layers, 24 folds": "system=lorenz96&sites=512&rows=30000&layout=patches&size=1&halo=8&layers=6"
    "&strategy=k_fold&folds=24",
}
CHANGE = """
const [units, done] = arguments, input = document.getElementById("set-units"), began = performance.now();
new MutationObserver((_, observer) => {
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
}).observe(document.getElementById("code"), { childList: true });
input.value = units;
input.dispatchEvent(new Event("input"));
"""


def open_browser() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    as_root = ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in [*flags.split(), "disable-sync", "disable-dev-shm-usage", "window-size=1600,1200", *as_root]:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def main() -> None:
    command = [sys.executable, "-m", "millpond", "builder", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            with open_browser() as browser:
                for name, query in PAGES.items():
                    browser.get(f"{address}?{query}")
                    time.sleep(1.5)
                    times = [browser.execute_async_script(CHANGE, units) for units in range(100, 130)]
                    print(f"{name}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
