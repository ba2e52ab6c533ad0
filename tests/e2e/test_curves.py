"""A range of horizons, as each client sees it."""

import csv
import json

import numpy as np
import onnxruntime
import pytest
from browser import DESK, PHONE, open_browser
from forecasts import CURVE, daily_load, follow, history, seconds, this_hour, train, values_of
from harness import HOUR, START, slow
from web import Site

TWO_TARGETS = CURVE.replace("target = power", "target = power, outside")
END = START + 300 * HOUR


@pytest.fixture
def load(start_daemon):
    return train(start_daemon(TWO_TARGETS), END)


def test_a_curve_has_each_horizon_nearest_first_and_ends_in_the_outputs(load):
    reply = load.client.ok("predict", model="load", at=END)
    curve = reply["curve"]
    times = [seconds(point["target_time"]) for point in curve]
    assert [point["horizon"] for point in curve] == [1, 2, 3, 4, 5, 6]
    assert times == [END + h * HOUR for h in range(1, 7)]
    assert values_of(curve) == pytest.approx([daily_load(t) for t in times], abs=1)
    assert max(values_of(curve, "outside")) < 20
    assert (curve[-1]["outputs"], curve[-1]["target_time"]) == (
        reply["outputs"],
        reply["target_time"],
    )
    outputs = [point["outputs"]["outside"] for point in curve]
    assert all(each["low"] < each["value"] < each["high"] for each in outputs)
    assert len({round(each["high"] - each["low"], 9) for each in outputs}) == 6


def test_one_horizon_has_no_curve(start_daemon):
    daemon = train(start_daemon(CURVE.replace("1h-6h", "6h")), END)
    assert "curve" not in daemon.client.ok("predict", model="load", at=END)
    assert "curve" not in daemon.client.ok("predict", model="load", rows=[[100, 100, 100, 0, 1]])


@pytest.mark.parametrize("count", [0, 2, 50])
def test_each_given_row_has_a_curve(load, count):
    live = load.client.ok("predict", model="load", at=END, features=True)
    reply = load.client.ok("predict", model="load", rows=[list(live["features"].values())] * count)
    assert [curve[-1]["outputs"] for curve in reply["curve"]] == reply["rows"]
    assert len(reply["curve"]) == count
    plain = [
        p["outputs"]["power"]["value"] - p["outputs"]["power"]["correction"] for p in live["curve"]
    ]
    for curve in reply["curve"]:
        assert values_of(curve) == pytest.approx(plain)
        assert curve[0].keys() == {"horizon", "outputs"}


def test_a_curve_of_a_thousand_points_keeps_within_the_limits(start_daemon):
    config = CURVE.replace("1h-6h", "1h-1000h").replace(
        "steps = 300", "steps = 5\nrecipe = plain\nlayers = dense(1000)"
    )
    daemon = train(start_daemon(config), END, hours=1100)
    reply = daemon.client.ok("predict", model="load", at=END, features=True)
    assert len(reply["curve"]) == 1000
    row = list(reply["features"].values())
    assert len(daemon.client.ok("predict", model="load", rows=[row] * 100)["curve"]) == 100
    assert "100000 values" in daemon.client.refused(
        "too_large", "predict", model="load", rows=[row] * 101
    )
    assert "rows[1]" in daemon.client.refused(
        "bad_request", "predict", model="load", rows=[row, []]
    )


def test_a_subscriber_gets_the_curve(start_daemon, clocks):
    clocks.step_to(this_hour() + 2 * HOUR - 60)
    end = this_hour(clocks.now())
    daemon = train(start_daemon(CURVE, clocks.env), end)
    subscriber = daemon.connect()
    subscriber.ok("subscribe", events=["prediction"])
    daemon.client.ok("write", samples=history(end + HOUR, hours=0))
    clocks.advance(61)
    daemon.client.ok("status")
    event = subscriber.receive()
    assert [seconds(p["target_time"]) - end for p in event["curve"]] == [
        h * HOUR for h in range(2, 8)
    ]


def test_tanhctl_prints_a_table_for_each_target_and_a_span_with_horizons(load):
    curve = load.client.ok("predict", model="load", at=END)["curve"]
    lines = [line.split() for line in load.ctl("predict", "load", "--at", END).stdout.splitlines()]
    assert (lines[0][1], lines[8][1]) == ("power", "outside")
    assert [line[0] for line in lines[1:7]] == [point["target_time"] for point in curve]
    assert [float(line[1]) for line in lines[1:7]] == pytest.approx(values_of(curve))

    span = load.ctl("predict", "load", "--from", END - HOUR, "--to", END).stdout
    rows = [row for row in csv.DictReader(span.splitlines()) if row["target"] == "power"]
    assert [int(row["horizon"]) for row in rows] == [1, 2, 3, 4, 5, 6] * 2
    assert [float(row["predicted"]) for row in rows[6:]] == pytest.approx(values_of(curve))


def test_onnx_and_a_follower_name_each_point(load, tmp_path):
    features = load.client.ok("predict", model="load", at=END, features=True)["features"]
    curve = load.client.ok("predict", model="load", rows=[list(features.values())])["curve"][0]
    wanted = {f"{t}[+{p['horizon']}]": each for p in curve for t, each in p["outputs"].items()}

    load.ctl("export", "load", "-o", tmp_path / "load.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "load.onnx")
    names = {
        k: json.loads(v)
        for k, v in session.get_modelmeta().custom_metadata_map.items()
        if k in ("features", "outputs")
    }
    results = session.run(
        None, {"features": np.float32([[features[n] for n in names["features"]]])}
    )
    for key, result in zip(("value", "low", "high"), results):
        expected = {name: each[key] for name, each in wanted.items()}
        assert dict(zip(names["outputs"], result[0])) == pytest.approx(expected, abs=1e-3)

    for output, point in (("power[+2]", "power[+2]"), ("outside", "outside[+6]")):
        with follow(load, "load", output, features) as next_line:
            assert float(next_line().split()[3]) == pytest.approx(wanted[point]["value"])


@slow
def test_the_page_plots_the_present_curve(start_daemon, tmp_path):
    site = Site(
        start_daemon, CURVE.replace("1h-6h", "1h-24h") + "known = <b>\n[channel <b>]\nahead = 2d\n"
    )
    end = this_hour()
    samples = history(end + 30 * HOUR, weather=1)
    for sample in samples:
        sample["values"]["<b>"] = sample["values"].pop("outside")
        if sample["time"] > end:
            del sample["values"]["power"]
    site.daemon.client.ok("write", samples=samples)
    site.daemon.wait_for_version("load")
    with open_browser() as browser:
        for width in (DESK, PHONE):
            browser.open(site.url, width)
            assert browser.texts(".curve h3") == ["power: the present forecast 1h to 1d from now"]
            line = browser.evaluate(
                "document.querySelector('.curve .chart path.line').getAttribute('d')"
            )
            assert len(line.split()) == 24
            assert len(browser.texts(".curve .chart path.area")) == 1
            assert browser.texts(".inputs dd")[0].startswith("<b> until ")
            assert browser.faults() == []
            browser.screenshot(tmp_path / f"{width}.png")
