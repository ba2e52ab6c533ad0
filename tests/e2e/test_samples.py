"""`dump`, `erase`, `write --until` and `predict --from --to`."""

import csv
import io
import signal
import time

import pytest
from harness import HOUR, QUICK_MODEL, START, plant_rows, plant_values

CATEGORIES = "[channel state]\ncategories = idle, -low, on, a;b\n"


@pytest.mark.parametrize("name", ["time", "date", "year", "=1+1", "'-x", 'a,"b"', "7", "#1", "°C"])
def test_a_dump_imports_again_as_it_was(start_daemon, name):
    source, copy = start_daemon(CATEGORIES), start_daemon(CATEGORIES)
    values = [1.063, None, 1e300, -1 / 3, START, 5e-324]
    samples = [{"time": START + i, "values": {name: value}} for i, value in enumerate(values)]
    samples += [
        {"time": f"2001-01-01T00:00:0{i}.000000001Z", "values": {"state": word}}
        for i, word in enumerate(["idle", "-low", "on", "a;b", None])
    ]
    source.client.ok("write", samples=samples)
    dumped = source.ctl("dump").stdout
    assert ",=" not in dumped and ",-l" not in dumped
    copy.ctl("import", "-", input=dumped)
    assert copy.samples() == source.samples()


def test_dump_merges_pages_and_takes_patterns_and_a_span(daemon):
    daemon.client.ok(
        "write", samples=[{"time": START + i, "values": {"fast": i}} for i in range(25000)]
    )
    daemon.client.ok("write", time=START + 12000, values={"slow": 1, "other": 2})
    rows = list(csv.reader(io.StringIO(daemon.ctl("dump", "SLOW", "f*", "fast").stdout)))
    assert rows[0] == ["time", "slow", "fast"] and rows[12001][1:] == ["1", "12000"]
    assert [row[2] for row in rows[1:]] == [str(i) for i in range(25000)]
    assert daemon.ctl_json("dump", "--from", START + 12000, "--to", START + 12001)["samples"] == [
        {"time": "2001-01-01T03:20:00Z", "values": {"fast": 12000, "other": 2, "slow": 1}},
        {"time": "2001-01-01T03:20:01Z", "values": {"fast": 12001}},
    ]
    assert 'did you mean "slow"' in daemon.ctl("dump", "slwo", status=1).stderr
    assert "no channel matches" in daemon.ctl("dump", "z*", status=1).stderr


def test_erase_removes_a_span_for_good_and_the_model_forgets_it(trained):
    trained.client.ok("write", samples=plant_rows(5, first=200))
    span = ["--from", START + 150 * HOUR, "--to", START + 204 * HOUR]
    assert trained.ctl("erase", "Y", *span).stdout == "Erased 55 samples of y.\n"
    assert trained.wait_for_version("y", 2)["last_round"]["rows"] == 150
    for _ in range(2):
        (y,) = trained.client.ok("channels", channel="y")["channels"]
        assert (y["count"], y["value"]) == (150, plant_values(149)["y"])
        assert trained.client.ok("status")["samples"] == len(trained.samples()) == 560
        assert trained.model("y")["waiting_for"] == "new labels"
        trained.restart(signal.SIGKILL)
    assert trained.ctl_json("erase", "y", *span)["erased"] == 0
    trained.ctl("erase", "y", "--from", START, status=2)
    trained.ctl("erase", "y", "--from", START + 1, "--to", START, status=2)


def test_an_erased_input_is_missing_from_live_predictions_too(trained):
    trained.client.ok("write", values={"a": 1, "b": 0.5})
    trained.client.ok("predict", model="y")
    trained.client.ok("erase", channel="a", **{"from": 0, "to": time.time() + 1})
    trained.client.refused("missing_input", "predict", model="y")
    assert [each["name"] for each in trained.client.ok("channels")["channels"]] == ["b", "y"]


def test_until_labels_a_span_at_the_smallest_step(start_daemon):
    other = "[model {}]\ninputs = a\ntarget = state\nstep = {}\n"
    daemon = start_daemon(
        QUICK_MODEL + CATEGORIES + other.format("p", "1m") + other.format("q", "5s")
    )
    span = ["--time", START, "--until", START + HOUR]
    assert daemon.ctl("write", *span, "state=idle", "y=3").stdout == "Stored 723 samples.\n"
    assert [when for name, when, _ in daemon.samples() if name == "state"] == [
        (START + 5 * i) * 10**9 for i in range(721)
    ]
    assert "no model uses z" in daemon.ctl("write", *span, "a=1", "z=1", status=1).stderr
    future = ["--time", time.time() - HOUR, "--until", time.time() + HOUR]
    assert "ahead of the clock" in daemon.ctl("write", *future, "state=on", status=1).stderr
    daemon.ctl("write", "--until", START, "y=1", status=2)
    assert len(daemon.samples()) == 723
    assert "no such category" in daemon.ctl("write", *span, "state=idel").stderr


def test_predict_over_a_span_gives_each_step_that_has_its_inputs(trained):
    span = ["--from", START + 195 * HOUR - 1, "--to", START + 205 * HOUR]
    result = trained.ctl("predict", "y", *span)
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert len(rows) == 8 and "steps skipped: 3" in result.stderr
    for row, listed in zip(rows, trained.ctl_json("predict", "y", *span)["predictions"]):
        output = trained.client.ok("predict", model="y", at=row["time"])["outputs"]["y"]
        assert (float(row["predicted"]), float(row["low"])) == (output["value"], output["low"])
        assert listed["outputs"]["y"] == output
    assert "no value" in trained.ctl("predict", "y", "--from", 0, "--to", HOUR, status=1).stderr
    assert "no model" in trained.ctl("predict", "z", *span, status=1).stderr
    trained.ctl("predict", "y", "--from", START, status=2)


def test_write_takes_a_table(daemon):
    rows = [[START, 1, "", None], ["2001-01-01T00:00:01Z", "", "idle"], [START + 2]]
    assert daemon.client.ok("write", channels=["a", "b", "c"], rows=rows)["stored"] == 3
    for bad in ([[START, 1, 2]], [[]], [[None, 1]], [[START, []]], [5]):
        assert "rows[0]" in daemon.client.refused("bad_request", "write", channels=["a"], rows=bad)
    daemon.client.refused("bad_request", "write", rows=[])
    assert daemon.values() == {"a": [1], "b": ["idle"], "c": [None]}


def test_a_sparse_table_of_many_requests_is_imported_cell_for_cell(daemon):
    cells = {(r, c): (r * c - 700) / 64 for r in range(9000) for c in range(12) if r % (12 - c) < 2}
    lines = [[START + r, *(cells.get((r, c), "") for c in range(12))] for r in range(9000)]
    table = "\n".join(",".join(map(str, line)) for line in [["time", *"abcdefghijkl"], *lines])
    daemon.ctl("import", "-", input=table)
    wanted = [("abcdefghijkl"[c], (START + r) * 10**9, value) for (r, c), value in cells.items()]
    assert daemon.samples() == sorted(wanted)


def test_dump_and_erase_know_a_channel_by_all_its_names(start_daemon):
    daemon = start_daemon("[channel s]\nfrom = raw/s, unused\n")
    daemon.client.ok("write", time=START, values={"raw/s": 1, "other": 3})
    assert daemon.ctl("dump", "s").stdout.splitlines()[0] == "time,raw/s"
    daemon.client.ok("write", time=START, values={"s": 2})
    assert daemon.ctl_json("erase", "s", "--from", START, "--to", START)["erased"] == 2
    assert daemon.values() == {"other": [3]}


def test_a_time_may_be_relative_to_now(daemon):
    for value, when in enumerate(["-2d", "NOW-90m", "-1h30s", "now", "+1m"]):
        daemon.client.ok("write", time=when, values={"a": value})
    assert daemon.client.ok("read", channel="a", **{"from": "-6h", "to": "now"})["values"] == [
        1,
        2,
        3,
    ]
    assert daemon.ctl_json("erase", "a", "--from", "-6h", "--to", "-1h")["erased"] == 2
    for wrong in ("-6", "-6 parsecs", "nowish", "now 6h"):
        assert "-6h" in daemon.client.refused("bad_request", "read", channel="a", to=wrong)
