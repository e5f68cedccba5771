import http.client
import json
import re
import signal
import subprocess
import sys
import time

import pytest

from millpond.cli import main

server = pytest.importorskip("millpond.builder.server")


def ask(address, path, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection(address.removeprefix("http://").strip("/"))
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    with connection.getresponse() as response:
        answer = response.status, response.read().decode(), response.headers
    connection.close()
    return answer


@pytest.fixture
def api(address):
    return "/" + re.search(r'name="secret" content="(.+?)"', ask(address, "/")[1])[1]


@pytest.mark.parametrize(
    "headers", [{"Host": "example.org"}, {"Origin": "http://example.org"}, {"Sec_Fetch_Site": "same-site"}]
)
def test_only_its_own_page_is_answered(address, api, headers):
    assert ask(address, f"{api}/view", Origin=address, Sec_Fetch_Site="same-origin")[0] == 200
    assert ask(address, f"{api}/view", **headers)[0] == 403
    assert ask(address, f"{api}/train", "POST", **headers)[0] == 403


def test_nothing_is_served_without_the_secret_but_the_page(address):
    assert [ask(address, path)[0] for path in ("/view", "/guess/view", "/../server.py")] == [404] * 3
    assert "default-src 'self'" in ask(address, "/")[2]["content-security-policy"]
    assert ask(address, "/", Host="example.org")[0] == 403


def test_uploads_and_models_have_limits(address, api, monkeypatch):
    wide = "\n".join([",".join(f"c{column}" for column in range(600)), *[",".join(["1.5"] * 600)] * 3])
    assert "takes 512 columns" in ask(address, f"{api}/upload", "POST", wide)[1]
    monkeypatch.setattr(server, "MAX_UPLOAD", 1000)
    assert ask(address, f"{api}/upload", "POST", "1\n" * 501)[0] == 413
    assert ask(address, f"{api}/train?units=5000&layers=6", "POST")[0] == 400


def test_a_failed_training_says_why(address, api):
    query = "units=20&rows=2000&activation=identity&washout=0&spectral_radius_is=fixed&spectral_radius=50&evaluations=1"
    path = f"{api}/train/{json.loads(ask(address, f'{api}/train?{query}', 'POST')[1])}"
    status = finished(address, path)
    assert status["state"] == "failed"
    assert "spectral radius" in status["text"]


def test_the_command_prints_its_address_serves_it_and_stops_cleanly():
    command = [sys.executable, "-m", "millpond", "builder", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/", address)
            assert "millpond builder" in ask(address, "/")[1]
        finally:
            process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20) == ("", "")


def test_a_port_in_use_is_named(address, capsys):
    assert main(["builder", "--no-browser", "--port", address.split(":")[-1]]) == 1
    assert "Try another --port" in capsys.readouterr().err


def finished(address, path):
    while (status := json.loads(ask(address, path)[1]))["state"] == "running":
        time.sleep(0.02)
    return status


def test_a_bookmark_keeps_its_settings_until_its_file_is_chosen_again(address, api):
    view = json.loads(ask(address, f"{api}/view?system=file&file=gone&units=20")[1])
    assert (view["problem"], view["query"]["units"]) == ("Choose the file again.", "20")


def test_names_of_files_and_columns_mean_nothing(address, api):
    table = "p_hi_1\n" + "".join(f"{row % 7}.5\n" for row in range(60))
    key = json.loads(ask(address, f"{api}/upload?name=run+12:30.csv", "POST", table)[1])
    query = f"system=file&file={key}&units=10&evaluations=1"
    assert "run 12:30.csv" in json.loads(ask(address, f"{api}/view?{query}")[1])["panels"]["code"]
    training = json.loads(ask(address, f"{api}/train?{query}", "POST")[1])
    assert finished(address, f"{api}/train/{training}")["state"] == "done"


def test_a_training_that_another_tab_ends_says_so(address, api):
    first, second = (f"{api}/train/{json.loads(ask(address, f'{api}/train?seeds=9', 'POST')[1])}" for _ in range(2))
    ask(address, second, "DELETE")
    assert "another tab" in finished(address, first)["text"]
    assert finished(address, second)["text"] == "Cancelled."
