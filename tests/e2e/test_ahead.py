"""Channels that are written ahead of the clock, and the known inputs that read them."""

import time

import pytest
from clocks import DAY
from forecasts import (
    AHEAD,
    CURVE,
    KNOWN,
    daily_load,
    history,
    outside_at,
    seconds,
    this_hour,
    train,
    values_of,
    weather_forecast,
)
from harness import HOUR, wait_until, with_and_without_packing, write_table
from manual import code_blocks
from web import Site


@pytest.fixture
def now(clocks):
    """The start of the daemon's hour, of which ten seconds have passed."""
    clocks.step_to(this_hour() + HOUR + 10)
    return this_hour(clocks.now())


def problems(daemon):
    """Those of its models."""
    return [each["message"] for each in daemon.client.ok("status")["problems"] if "model" in each]


def known_ahead(daemon):
    """What a live prediction reads of the next six hours. `status` must have one too, which it
    makes only from memory."""
    wait_until(lambda: daemon.model("load")["prediction"], "the cache")
    assert "outputs" in daemon.model("load")["prediction"]
    features = daemon.client.ok("predict", model="load", features=True)["features"]
    return [features[f"outside[+{h}]"] for h in range(1, 7)]


def weather_after(now, offset=0):
    return pytest.approx([outside_at(now + h * HOUR) + offset for h in range(1, 7)])


def test_a_write_may_go_as_far_as_its_channel_allows(start_daemon):
    daemon = start_daemon(AHEAD + "from = met\n[channel plan.*]\nahead = 1h\n")
    daemon.client.ok("write", time="+7d", values={"outside": 1, "met": 2})
    daemon.ctl("write", "--time", "+1h", "plan.a=1")
    refusal = daemon.client.refused(
        "bad_request", "write", time="+2h", values={"outside": 1, "plan.a": 1}
    )
    assert '"plan.a"' in refusal and "ahead = 1h" in refusal
    refusal = daemon.client.refused("bad_request", "write", time="+1h", values={"power": 1})
    assert "set [channel] ahead" in refusal
    assert daemon.values() == {"outside": [1], "met": [2], "plan.a": [1]}
    assert daemon.client.ok("channels", channel="outside")["channels"][0]["ahead"] == "7d"
    status = daemon.client.ok("status")
    assert status["clock"]["trusted"] and not status["problems"]
    assert seconds(status["sources"]["socket"]["last_sample"]) == pytest.approx(time.time(), abs=60)


def test_lines_may_too_if_each_of_their_fields_may(start_daemon):
    site = Site(start_daemon, "token_file = token\n[channel met.t]\nahead = 2d\n")
    day = [(int(time.time()) + days * DAY) * 10**9 for days in range(4)]
    site.daemon.feed(f"met t=1 {day[1]}\nmet t=2,rain=2 {day[2]}\nmet t=3 {day[3]}\n")
    assert site.daemon.samples() == [("met.t", day[1], 1)]
    rejects = {
        c["name"]: c["last_reject"]["message"]
        for c in site.daemon.client.ok("channels")["channels"]
    }
    assert "ahead = 2d" in rejects["met.t"] and "set [channel] ahead" in rejects["met.rain"]

    (site.daemon.folder / "token").write_text("sesame")
    site.daemon.restart()
    connection = site.connect()
    connection.request("POST", "/write", f"met t=4 {day[2]}\n", {"Authorization": "Token sesame"})
    assert connection.getresponse().status == 204
    connection.close()
    assert site.daemon.values() == {"met.t": [1, 4]}


def test_an_import_is_checked_column_by_column_before_anything_is_stored(start_daemon, tmp_path):
    daemon = start_daemon(AHEAD)
    now = this_hour()

    def table(hours, power):
        rows = [{"time": now - HOUR, "outside": 1, "power": 1}]
        rows.append({"time": now + hours * HOUR, "outside": 2, "power": power})
        return write_table(tmp_path / "table.csv", rows)

    assert "set [channel power] ahead" in daemon.ctl("import", table(24, 2), status=1).stderr
    assert "[channel outside] ahead = 7d" in daemon.ctl("import", table(200, ""), status=1).stderr
    assert daemon.values() == {}
    daemon.ctl("import", table(24, ""))
    assert daemon.values() == {"outside": [1, 2], "power": [1]}


@with_and_without_packing
def test_a_prediction_reads_the_newest_forecast_also_after_a_restart(start_daemon, clocks, now):
    daemon = train(start_daemon(AHEAD + KNOWN, clocks.env), now, weather=3)
    daemon.client.ok("write", samples=weather_forecast(now, 168, offset=1))
    assert known_ahead(daemon) == weather_after(now, offset=1)
    daemon.client.ok("write", samples=weather_forecast(now, 168))
    for _ in range(2):
        assert known_ahead(daemon) == weather_after(now)
        curve = daemon.client.ok("predict", model="load")["curve"]
        times = range(now + HOUR, now + 7 * HOUR, HOUR)
        assert values_of(curve) == pytest.approx(
            [daily_load(t) + 3 * outside_at(t) for t in times], abs=2
        )
        assert problems(daemon) == []
        daemon.restart()

    clocks.advance(3 * DAY)
    daemon.client.ok("write", samples=history(now + 3 * DAY, hours=3, weather=3))
    assert known_ahead(daemon) == weather_after(now + 3 * DAY)


def test_a_forecast_too_long_for_memory_is_read_anew_as_time_goes_on(start_daemon, clocks, now):
    daemon = train(start_daemon(AHEAD + KNOWN, clocks.env), now)
    daemon.client.ok("pause")
    rows = [[t, outside_at(t)] for t in range(now + 5, now + 5 * DAY, 5)]
    daemon.client.ok("write", channels=["outside"], rows=rows)
    for days in (0, 1, 2):
        start = now + days * DAY
        daemon.client.ok("write", samples=history(start, hours=3))
        # A step ends ten seconds past the hour, so nearly all of it lies in the hour before.
        assert known_ahead(daemon) == pytest.approx(
            [outside_at(start + h * HOUR) for h in range(6)], abs=0.5
        )
        clocks.advance(DAY)


def test_a_forecast_that_stops_is_named_with_its_end(start_daemon, clocks, now):
    daemon = train(start_daemon(AHEAD + KNOWN, clocks.env), now)
    daemon.client.ok("write", samples=weather_forecast(now, 8))
    until = daemon.model("load")["known_until"]["outside"]
    assert seconds(until) == now + 8 * HOUR
    assert f"outside until {until}" in daemon.ctl("status").stdout

    clocks.advance(6 * HOUR)
    daemon.client.ok("write", samples=history(now + 6 * HOUR, hours=6))
    said = f"outside 6 steps ahead (known only until {until}, hold is 3h)"
    assert said in daemon.client.refused("missing_input", "predict", model="load")
    assert any(said in problem for problem in problems(daemon))
    assert len(daemon.client.ok("predict", model="load", inputs={"outside": 5})["curve"]) == 6


@pytest.mark.parametrize("section", ["", "[channel outside]\nahead = 5h\n"])
def test_a_known_input_without_enough_ahead_is_told_the_key(start_daemon, section):
    remedy = "set [channel outside] ahead = 6h or more"
    daemon = start_daemon(section + KNOWN)
    assert any(remedy in problem for problem in problems(daemon))
    assert remedy in daemon.log()
    assert remedy in daemon.client.ok("reload")["warnings"][0]
    train(daemon, this_hour())
    assert remedy in daemon.client.refused("missing_input", "predict", model="load")

    daemon.configure(AHEAD + KNOWN)
    assert daemon.client.ok("reload")["warnings"] == []
    daemon.client.ok("write", samples=weather_forecast(this_hour(), 24))
    assert len(known_ahead(daemon)) == 6
    assert problems(daemon) == [] and not daemon.model("load")["outdated"]


def test_a_known_formula_reaches_as_far_as_its_channels_do(start_daemon, clocks, now):
    formula = "[channel felt]\nformula = outside - delay(wind, 2h)\n"
    model = formula + AHEAD + CURVE + "known = felt\n"
    daemon = start_daemon(model, clocks.env)
    assert "set [channel wind] ahead = 4h or more" in daemon.log()
    daemon.configure(model + "[channel wind]\nahead = 4h\n")
    assert daemon.client.ok("reload")["warnings"] == []
    daemon.client.ok(
        "write", channels=["wind"], rows=[[now + h * HOUR, h % 2] for h in range(-300, 5)]
    )
    train(daemon, now).client.ok("write", samples=weather_forecast(now, 24))
    assert seconds(daemon.model("load")["known_until"]["felt"]) == now + 6 * HOUR
    features = daemon.client.ok("predict", model="load", features=True)["features"]
    assert features["felt[+5]"] == pytest.approx(outside_at(now + 5 * HOUR) - 1)


def test_an_imported_forecast_starts_no_round(start_daemon, clocks, now):
    daemon = train(start_daemon(AHEAD + KNOWN, clocks.env), now)
    daemon.client.ok("write", samples=weather_forecast(now, 24), import_end=False)
    daemon.client.ok("write", samples=[], import_end=True)
    daemon.client.ok("write", samples=weather_forecast(now, 48), import_end=True)
    status = daemon.model("load")
    assert (status["next_round_at"], status["training"], status["last_round"]["cause"]) == (
        None,
        False,
        "first",
    )
    daemon.client.ok("write", samples=history(now - 300 * HOUR, hours=5), import_end=True)
    daemon.wait_for_model("load", lambda s: s["last_round"]["cause"] == "import", "a round")


def test_labels_in_the_future_count_once_their_time_has_come(start_daemon, clocks, now):
    daemon = start_daemon("[channel *]\nahead = 7d\n" + CURVE + "retrain_every = 1d\n", clocks.env)
    daemon.client.ok("write", samples=history(now + 100 * HOUR, hours=300))
    first = daemon.wait_for_version("load")
    assert first["last_round"]["rows"] == 201 - 6 - 2 and first["live"] == {}

    clocks.advance(10 * HOUR)
    status = daemon.wait_for_model("load", lambda s: s["live"], "the labels to be scored")
    assert status["live"]["power"]["labels"] == 10
    clocks.advance(20 * HOUR)
    status = daemon.wait_for_model(
        "load", lambda s: s["last_round"]["cause"] == "regular", "a round"
    )
    assert status["last_round"]["rows"] == first["last_round"]["rows"] + 30


def test_expiry_goes_by_the_clock_and_leaves_the_future(start_daemon):
    daemon = start_daemon(AHEAD + "keep = 1h\n")
    daemon.client.ok(
        "write",
        samples=[
            {"time": t, "values": {"outside": i}} for i, t in enumerate(["-2h", "now", "+6d"])
        ],
    )
    daemon.client.ok("reload")
    wait_until(lambda: daemon.store()["expired"], "expiry")
    assert daemon.values() == {"outside": [1, 2]}


def test_pruning_takes_old_rows_before_the_forecast(start_daemon, clocks, now):
    config = "[store]\nmax_size = 1MB\n" + AHEAD + KNOWN + "window = 100000\n"
    daemon = train(start_daemon(config, clocks.env), now)
    daemon.client.ok("pause")
    daemon.client.ok("write", samples=weather_forecast(now, 168))
    # These fill the part of the store that is left to samples which no model needs.
    daemon.client.ok(
        "write",
        channels=[f"spare{i}" for i in range(40)],
        rows=[[now - t] + [t] * 40 for t in range(100)],
    )
    for thousands in range(1, 50):
        daemon.client.ok("write", samples=history(now - thousands * 1000 * HOUR, hours=999))
    assert any("losing its oldest rows" in problem for problem in problems(daemon))
    daemon.restart()
    assert len(daemon.client.ok("read", channel="outside", **{"from": now})["times"]) == 169
    assert known_ahead(daemon) == weather_after(now)


@pytest.mark.parametrize("example", [0, 1])
def test_the_manuals_models_forecast_a_day(start_daemon, clocks, now, example):
    config = code_blocks("forecasts.md", "ini")[example] + "steps = 200\nmembers = 2\n"
    daemon = train(start_daemon(config, clocks.env), now, hours=1000, weather=example)
    if "ahead" in config:
        daemon.client.ok("write", samples=weather_forecast(now, 48))
    daemon.restart()
    times = range(now + HOUR, now + 25 * HOUR, HOUR)
    assert values_of(daemon.client.ok("predict", model="load")["curve"]) == pytest.approx(
        [daily_load(t) + example * outside_at(t) for t in times], abs=2
    )
    assert "outputs" in daemon.model("load")["prediction"]
