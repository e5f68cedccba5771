"""The page, driven in Chromium."""

from urllib.parse import urlencode

import numpy as np
import pytest
from builder_cases import SMALL

import millpond

ui = pytest.importorskip("selenium.webdriver.support.ui")
Keys = pytest.importorskip("selenium.webdriver").Keys


class Page:
    def __init__(self, browser, address):
        self.browser, self.address = browser, address

    def __getitem__(self, id):
        return self.browser.find_element("id", id)

    def until(self, condition):
        return ui.WebDriverWait(self.browser, 120, 0.02).until(lambda _: condition())

    def settle(self):
        self.until(lambda: self["panels"].get_attribute("aria-busy") == "false")

    def open(self, **query):
        self.browser.get(f"{self.address}/?{urlencode(query)}")
        self.settle()

    def set(self, **values):
        for name, value in values.items():
            if self[f"set-{name}"].tag_name == "select":
                ui.Select(self[f"set-{name}"]).select_by_value(str(value))
            else:
                self[f"set-{name}"].send_keys(Keys.CONTROL, "a", Keys.NULL, str(value))
            self.settle()

    def offered(self, name):
        return [option.text for option in ui.Select(self[f"set-{name}"]).options]

    def train(self):
        self["train"].click()
        self.until(lambda: self["status"].text.startswith("Trained") or self["problem"].text)
        assert not self["problem"].text

    def script(self, code):
        return self.browser.execute_script(f"return {code}")


@pytest.fixture
def page(browser, address):
    yield Page(browser, address)
    assert not [entry for entry in browser.get_log("browser") if "status of 400" not in entry["message"]]


def test_panels_and_the_address_follow_the_controls(page):
    page.open()
    page.set(system="lorenz96", sites=12, layout="patches", size=6, units=40)
    assert (page.offered("size"), page.offered("halo")) == (["1", "2", "3", "4", "6", "12"], ["0", "1", "2", "3"])
    code = page["code"].text
    assert "Reservoir(units=40), patches=Patches(size=6)" in " ".join(code.split())
    assert page["tile-weights"].text.split("\n")[1] == str(6 * (1 + 40 + 10))
    assert "first of 2 patches" in page["folded"].text
    assert page.browser.switch_to.active_element == page["set-units"]
    page.browser.refresh()
    page.settle()
    assert (page["code"].text, page["set-size"].get_attribute("value")) == (code, "6")
    page["reset"].click()
    page.until(lambda: page.browser.current_url == f"{page.address}/")


def test_a_bad_value_is_explained_and_blocks_training_until_mended(page):
    page.open()
    page.set(units=0)
    assert "Units must be" in page["problem"].text
    assert not page["train"].is_enabled()
    page.set(units=10)
    assert page["train"].is_enabled()


def test_upload_train_download_and_load(page, tmp_path, monkeypatch):
    name, angles = "<img src=x>'\"$_$", np.arange(500) / 7
    table = np.column_stack([np.sin(angles), np.cos(angles)])
    np.savetxt(tmp_path / "my wave.csv", table, delimiter=";", header=f"{name};cosine", comments="")
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.open(system="file", units=30, evaluations=4)
    page["set-file"].send_keys(str(tmp_path / "my wave.csv"))
    page.until(page["train"].is_enabled)
    assert page["set-columns"].text.startswith(name)
    page.train()
    assert "Of 100 rows, the first 100 are within" in page["verdict"].text
    page.until(lambda: page.script("[...document.images].map(image => image.naturalWidth > 0)") == [True, True])
    page["download"].click()
    page.until((tmp_path / "model.esn").exists)
    forecast = millpond.load(tmp_path / "model.esn").forecast(100)
    assert forecast.columns == [name, "cosine"]
    np.testing.assert_allclose(forecast, table[400:], atol=0.01)
    monkeypatch.chdir(tmp_path)
    exec(page["code"].text, namespace := {})
    np.testing.assert_allclose(namespace["forecast"], forecast, atol=1e-6)


def test_a_bad_file_is_explained(page, tmp_path):
    (tmp_path / "words.csv").write_text("a,b\nx,y\nz,w\n")
    page.open(system="file")
    page["set-file"].send_keys(str(tmp_path / "words.csv"))
    page.until(lambda: page["problem"].text.startswith("words.csv: "))


def test_cancel_then_train_again_and_fix_what_was_chosen(page):
    page.open(evaluations=500, seeds=16, units=200)
    page["train"].click()
    page.until(lambda: page["status"].text == "Searching" and page["progress"].get_property("value") > 0)
    page["train"].send_keys(Keys.ENTER)
    page.until(lambda: page["status"].text == "Cancelled.")
    assert not page["result"].is_displayed()
    page.set(**SMALL, evaluations=2, seeds=1)
    page.train()
    page["adopt"].click()
    page.until(lambda: "no search" in page["tiles"].text)
    assert page["stale"].is_displayed()


def test_the_keyboard_reaches_every_control(page):
    page.open(system="lorenz96")
    wanted = set(page.script("[...document.querySelectorAll('form [id^=set-]')].map(each => each.id)"))
    page.script("addEventListener('focusin', ({target}) => (window.seen ??= []).push(target.closest('[id]').id))")
    page["reset"].send_keys(Keys.TAB * (len(wanted) + 1))
    assert wanted | {"train"} <= set(page.script("window.seen"))
    page["set-layout"].send_keys(Keys.ARROW_DOWN)
    page.until(lambda: "Patches()" in page["code"].text)


def test_a_narrow_dark_window(page):
    narrow = {"width": 380, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.open(system="kuramoto_sivashinsky", layout="patches", layers=3)
    light = page.script("getComputedStyle(document.body).backgroundColor")
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", narrow)
    page.browser.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    )
    assert page.script("getComputedStyle(document.body).backgroundColor") != light
    assert page.script("document.documentElement.scrollWidth") <= 380
    page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
