"""What the daemon and its clients show of `features = auto`."""

import html
import json
import random
import re

import numpy as np
import onnxruntime
import pytest
from forecasts import follow
from harness import HOUR, START, run, wait_until, write_table
from web import Site

MODEL = """
[model lab]
inputs = <p>, noise
target = lab
step = 1h
features = auto
window = 500
steps = 200
members = 2
"""
ROWS = 1000


def delayed_rows(delay, first=0):
    """The lab value is what <p> was `delay` hours before."""
    numbers = random.Random(first)
    p = [numbers.gauss(0, 1) for _ in range(ROWS + delay)]
    return [
        {
            "time": START + (first + i) * HOUR,
            "<p>": p[i + delay],
            "noise": numbers.random(),
            "lab": 20 + 3 * p[i],
        }
        for i in range(ROWS)
    ]


def learn(daemon, delay):
    """Returns the time of the last row."""
    rows = delayed_rows(delay)
    daemon.client.ok("pause")
    daemon.client.ok("write", channels=list(rows[0])[1:], rows=[list(row.values()) for row in rows])
    daemon.client.ok("train", model="lab", force=True)
    return rows[-1]["time"]


def fit(daemon, delay):
    """A model file with its own choice of features."""
    table = write_table(daemon.folder / "lab.csv", delayed_rows(delay))
    run(
        "tanhctl", "fit", "-c", daemon.config, "lab", table, "-o", daemon.folder / "lab.safetensors"
    )
    return daemon.folder / "lab.safetensors"


def test_status_the_page_and_the_log_say_what_was_chosen(start_daemon):
    site = Site(start_daemon, MODEL)
    daemon = site.daemon
    assert "features" not in daemon.model("lab")
    learn(daemon, 7)
    status = daemon.model("lab")
    assert status["delays"] == "lab follows <p> by 7h" and "<p>[-7]" in status["features"]
    shown, page = daemon.ctl("status", "lab").stdout, site.get("/?model=lab")
    for text in (status["delays"], *status["features"]):
        assert text in shown and text in html.unescape(page)
    assert "<p>[" not in page

    daemon.client.ok("train", model="lab", force=True)
    daemon.restart()
    assert daemon.model("lab")["delays"] == status["delays"]
    daemon.ctl("adopt", "lab", fit(daemon, 20), "--force")
    daemon.client.ok("rollback", model="lab")
    said = re.findall(r"in version (\d), lab follows <p> by (\w+)", daemon.log())
    assert said == [("1", "7h"), ("3", "20h"), ("2", "7h")]


def test_given_rows_need_the_version_that_serves(start_daemon):
    daemon = start_daemon(MODEL)
    end = learn(daemon, 7)
    live = daemon.client.ok("predict", model="lab", at=end, features=True)
    assert list(live["features"]) == daemon.model("lab")["features"]
    assert live["features"]["<p>[-7]"] == delayed_rows(7)[-8]["<p>"]
    rows, output = [list(live["features"].values())], live["outputs"]["lab"]

    def refusal(**fields):
        return daemon.client.refused("bad_request", "predict", model="lab", **fields)

    assert 'needs the "version"' in refusal(rows=rows)
    assert 'in "status"' in refusal(rows=[[1]], version=1)
    assert "does not go with" in refusal(rows=rows, version=1, features=True)
    reply = daemon.client.ok("predict", model="lab", rows=rows, version=1)
    assert reply["rows"][0]["lab"]["value"] == pytest.approx(output["value"] - output["correction"])
    daemon.client.ok("train", model="lab", force=True)
    for fields in ({"rows": rows}, {"at": end}):
        assert "does not serve; version 2 does" in refusal(version=1, **fields)


def test_any_model_gives_its_features_when_asked(trained):
    assert "features" not in trained.model("y")
    assert "features" not in trained.client.ok("predict", model="y", at=START)
    printed = trained.ctl("predict", "y", "a=0.25", "--at", START, "--features").stdout
    assert printed.splitlines()[-2:] == ["a=0.25", "b=0"]
    span = ("predict", "y", "--from", START, "--to", START, "--features")
    assert trained.ctl_json(*span)["predictions"][0]["features"] == {"a": -2, "b": 0}
    assert "needs --json" in trained.ctl(*span, status=2).stderr


def test_onnx_and_a_follower_go_by_name_and_a_new_choice_is_reported(start_daemon, tmp_path):
    daemon = start_daemon(MODEL)
    live = daemon.client.ok("predict", model="lab", at=learn(daemon, 7), features=True)
    features = dict(reversed(live["features"].items()))
    value = live["outputs"]["lab"]["value"] - live["outputs"]["lab"]["correction"]

    daemon.ctl("export", "lab", "-o", tmp_path / "lab.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "lab.onnx")
    names = json.loads(session.get_modelmeta().custom_metadata_map["features"])
    values = session.run(None, {"features": np.float32([[features[name] for name in names]])})[0]
    assert values[0][0] == pytest.approx(value, abs=1e-3)

    with follow(daemon, "lab", "lab", features) as next_line:
        assert float(next_line().split()[3]) == pytest.approx(value)
        daemon.ctl("adopt", "lab", fit(daemon, 20), "--force")
        line = wait_until(lambda: re.match(r".*passing over.*", next_line()), "the problem")[0]
    assert line.startswith("version 1 predicts") and "passing over version 2" in line
    assert 'this program gives no feature "<p>[-20]"' in line and "features = auto chose it" in line


def test_a_file_from_fit_is_adopted_with_its_choice_and_is_not_outdated(start_daemon):
    daemon = start_daemon(MODEL)
    learn(daemon, 7)
    daemon.client.ok(
        "write",
        channels=["<p>", "noise", "lab"],
        rows=[list(row.values()) for row in delayed_rows(20, ROWS)],
    )
    assert daemon.ctl_json("adopt", "lab", fit(daemon, 20))["promoted"]
    for _ in range(2):
        status = daemon.model("lab")
        assert (status["version"], status["outdated"]) == (2, False)
        assert status["delays"] == "lab follows <p> by 20h"
        assert daemon.client.call("predict", model="lab", at=START + ROWS * HOUR)["ok"]
        daemon.restart()
