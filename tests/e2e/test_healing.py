"""Nothing outlives its evidence: erased rows, wild labels, changes of unit, and senior models."""

import csv
import math
import random
import signal
import statistics

import pytest
from harness import (
    HOUR,
    QUICK_MODEL,
    START,
    data_file,
    plant_rows,
    plant_truth,
    plant_values,
    run,
    slow,
    wait_until,
    write_table,
)

MODEL = QUICK_MODEL.replace("steps = 300", "steps = 1000")
NOISE = 0.1
DAY = 144  # Steps of 10 minutes.
UNSEEN = [plant_values(i) for i in range(5000, 5200)]


class Plant:
    """Feeds a paused daemon one hour after another, with labels that have a little noise."""

    def __init__(self, daemon):
        self.daemon, self.hours = daemon, 0
        daemon.client.ok("pause")

    def feed(self, count, **spoil):
        """Each keyword is a channel, with a function from its true value to what is sent."""
        samples = plant_rows(count, self.hours)
        for sample in samples:
            values = sample["values"]
            values["y"] += random.Random(sample["time"]).gauss(0, NOISE)
            values.update({name: change(values[name]) for name, change in spoil.items()})
        self.daemon.client.ok("write", samples=samples)
        self.hours += count
        return {"from": samples[0]["time"], "to": samples[-1]["time"]}

    def train(self, **fields):
        return self.daemon.client.ok("train", model="y", **fields)

    def rounds(self, count, **spoil):
        return [self.feed(60, **spoil) and self.train() for _ in range(count)]

    def error(self, a=float, y=float):
        """On rows that are never fed, and in the label's first unit."""
        rows = [[a(values["a"]), values["b"]] for values in UNSEEN]
        outputs = self.daemon.client.ok("predict", model="y", rows=rows)["rows"]
        errors = [abs(o["y"]["value"] - y(v["y"])) for o, v in zip(outputs, UNSEEN)]
        return sum(errors) / len(errors) / abs(y(1) - y(0))

    def output(self, ahead=0):
        at = START + (self.hours + ahead) * HOUR
        reply = self.daemon.client.ok("predict", model="y", at=at, inputs={"a": 1, "b": 0.5})
        return reply["outputs"]["y"]

    def width(self, ahead=0):
        output = self.output(ahead)
        return output["high"] - output["low"]


@pytest.fixture
def start_plant(start_daemon):
    def start(keys=""):
        plant = Plant(start_daemon(MODEL + keys))
        plant.feed(600)
        plant.train()
        plant.rounds(1)
        return plant

    return start


@pytest.fixture
def plant(start_plant):
    return start_plant()


def noise_of(size):
    draw = random.Random(1)
    return lambda value: value + draw.gauss(0, size)


@pytest.mark.parametrize("spoil", [lambda y: 1000 * y, noise_of(0.5)], ids=["unit", "noise"])
def test_one_round_after_an_erase_leaves_no_trace_even_across_a_restart(plant, spoil):
    error, width = plant.error(), plant.width()
    first = plant.feed(100, y=spoil)["from"]
    plant.train(force=True)
    last = plant.feed(100, y=spoil)["to"]
    plant.train(force=True)
    plant.daemon.client.ok("erase", channel="y", **{"from": first, "to": last})
    plant.daemon.restart(signal.SIGKILL)

    assert "rows that are gone" in plant.train()["reason"]
    healed = plant.error()
    assert healed < 1.2 * error and plant.width() < 1.5 * width
    assert plant.train()["promoted"] and plant.error() == healed
    plant.feed(25, y=lambda y: y + 2)
    assert plant.daemon.model("y")["drifting"]


def test_erasing_the_oldest_rows_counts_too(start_daemon):
    plant = Plant(start_daemon(MODEL))
    bad = plant.feed(500, y=noise_of(1))
    plant.feed(100)
    plant.train()
    plant.daemon.client.ok("erase", channel="y", **bad)
    assert "rows that are gone" in plant.train()["reason"]


def test_rows_that_leave_the_window_by_age_are_not_taken_for_erased(start_plant):
    assert all("scores" in report for report in start_plant("window = 500\n").rounds(3))


def test_erased_labels_stop_correcting_at_once_and_for_good(plant):
    width = plant.width()
    bad = plant.feed(400, y=lambda y: y + 3)
    assert plant.output()["correction"] == pytest.approx(3, abs=0.3)
    plant.daemon.client.ok("erase", channel="y", **bad)
    wait_until(lambda: not plant.daemon.model("y")["drifting"], "the labels to be forgotten")
    plant.daemon.restart(signal.SIGKILL)
    assert plant.output()["correction"] == 0 and plant.width() < 1.5 * width


@pytest.mark.parametrize("wild", [lambda y: 1000 * y, lambda y: 0], ids=["large", "zero"])
def test_a_short_run_of_wild_labels_costs_nothing(plant, wild):
    error, width = plant.error(), plant.width()
    plant.feed(10, y=wild)
    assert abs(plant.output()["correction"]) < 0.3 and plant.width() < 1.5 * width
    for report in [plant.train(), *plant.rounds(2)]:
        assert (report["promoted"], report["set_aside"]) == (True, 10)
        assert plant.error() < 1.2 * error
    assert "set aside" in plant.daemon.ctl("train", "y").stdout


def test_a_first_round_sets_wild_labels_aside_too(start_daemon):
    plant = Plant(start_daemon(MODEL))
    plant.feed(400)
    plant.feed(20, y=lambda y: 1000 * y)
    plant.feed(200)
    assert plant.train()["set_aside"] == 20 and plant.error() < 0.1


@pytest.mark.parametrize(
    "spoil",
    [{"y": lambda y: 1000 * y}, {"y": noise_of(500)}, {"y": lambda y: 7}, {"a": lambda a: 0.3}],
    ids=["unit", "wild", "stuck label", "stuck input"],
)
def test_the_error_is_back_three_rounds_after_a_long_episode(plant, spoil):
    error, width = plant.error(), plant.width()
    plant.rounds(4, **spoil)
    plant.rounds(3)
    assert plant.error() < 2 * error and plant.width() < 2 * width


@pytest.mark.parametrize(
    ("channel", "unit"),
    [("y", lambda y: 1.8 * y + 32), ("y", lambda y: y / 1000), ("a", lambda a: 25.4 * a)],
    ids=["fahrenheit", "kilo", "input"],
)
def test_a_lasting_change_of_unit_is_followed_with_the_old_rows_converted(plant, channel, unit):
    error = plant.error()
    for report in plant.rounds(3, **{channel: unit}):
        assert report["converted"]["channel"] == channel
        assert report["converted"]["rows"] == pytest.approx(660, abs=5)
    assert plant.error(**{channel: unit}) < 2 * error


def test_an_input_that_shrinks_into_its_own_range_is_converted_as_a_whole(plant):
    error, unit = plant.error(), lambda a: a / 4
    for report in plant.rounds(3, a=unit):
        assert report["converted"] == {"channel": "a", "rows": pytest.approx(660, abs=10)}
    assert plant.error(a=unit) < 2 * error


def test_two_channels_that_change_their_units_in_turn_are_both_converted(plant):
    a, y = lambda a: 25.4 * a, lambda y: 1.8 * y + 32
    plant.rounds(2, a=a)
    assert plant.rounds(3, a=a, y=y)[-1].get("set_aside", 0) < 10
    assert plant.error(a=a, y=y) < NOISE


def test_a_wild_input_is_set_aside_even_while_the_labels_are_new(plant):
    (report,) = plant.rounds(1, b=noise_of(500), y=lambda y: y + 100)
    assert report["set_aside"] == pytest.approx(60, abs=2)


def test_an_interval_stays_of_the_size_of_the_errors_that_were_made(plant):
    plant.feed(600, y=lambda y: y - 2)
    assert all(plant.width(ahead) < 3 * 2.5 for ahead in (0, 64, 256, 600, 1200))
    plant.feed(40)
    assert all(plant.width(ahead) < 1 for ahead in (0, 64, 256, 600, 1200))


def adopt_from(plant, start_daemon):
    file = plant.daemon.client.ok("get_model", model="y")["data"]
    new = Plant(start_daemon(MODEL))
    new.daemon.client.ok("adopt", model="y", data=file)
    return new


def test_an_adopted_model_stays_until_a_new_one_is_better_on_enough_rows(plant, start_daemon):
    new = adopt_from(plant, start_daemon)
    new.daemon.restart()
    new.hours = 10000
    new.feed(40, y=lambda y: y + 0.2)
    for _ in range(3):
        report = new.train()
        assert (report["promoted"], report["deferred"]) == (False, True)
        assert "was adopted" in report["reason"]
    assert not any("refused" in p["message"] for p in new.daemon.client.ok("status")["problems"])
    new.feed(400, y=lambda y: y + 0.2)
    assert new.train()["promoted"]


def test_an_adopted_model_that_fails_badly_is_replaced_at_once_whatever_its_dates(
    plant, start_daemon
):
    new = adopt_from(plant, start_daemon)
    new.feed(100, y=lambda y: 30 - y)
    assert new.train()["promoted"]


def test_a_few_rows_after_a_long_gap_do_not_replace_a_model_of_many(start_plant):
    plant = start_plant("window = 1000h\n")
    plant.hours += 2000
    plant.feed(40)
    assert "far more rows" in plant.train()["reason"]
    assert plant.train(force=True)["promoted"]


def test_a_standstill_longer_than_the_window_does_not_wipe_the_model(start_plant):
    plant = start_plant("window = 700\n")
    error = plant.error()
    for _ in range(6):
        plant.feed(150, a=lambda a: a / 100 - 9, b=lambda b: 0, y=lambda y: y / 100)
        plant.train()
    assert plant.error() < 2 * error


def test_with_correction_off_intervals_widen_instead(start_plant):
    plant = start_plant("correction = off\n")
    plant.feed(200, y=lambda y: y + 1)
    output = plant.output()
    assert output["correction"] == 0 and output["low"] < plant_truth(1, 0.5) + 1 < output["high"]
    plant.daemon.restart()
    assert plant.output() == output

    plant.daemon.configure(MODEL)
    plant.daemon.client.ok("reload")
    wait_until(lambda: math.isclose(plant.output()["correction"], 1, abs_tol=0.3), "a correction")
    assert not plant.daemon.model("y")["outdated"]
    plant.daemon.configure(MODEL + "correction = off\n")
    plant.daemon.client.ok("reload")
    assert plant.output()["correction"] == 0


def test_with_retrain_every_never_only_train_brings_a_second_round(start_daemon):
    daemon = start_daemon(QUICK_MODEL + "retrain_every = never\n")
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    shifted = [{**s, "values": {**s["values"], "y": 3}} for s in plant_rows(30, first=700)]
    daemon.client.ok("write", samples=plant_rows(500, first=200) + shifted, import_end=True)
    for _ in range(2):
        status = daemon.model("y")
        assert status["drifting"] and (status["version"], status["next_round_at"]) == (1, None)
        assert "retrain_every is never" in status["waiting_for"]
        daemon.restart()
    assert daemon.client.ok("train", model="y")["version"] == 2


def test_a_model_that_knows_only_a_standstill_learns_the_running_machine(start_daemon):
    plant = Plant(start_daemon(MODEL))
    plant.feed(1000, a=lambda a: a / 100 - 9, b=lambda b: 0, y=lambda y: y / 100)
    plant.train()
    assert all(report["promoted"] for report in plant.rounds(3))
    assert plant.error() < 1


def backtest_errors(tmp_path, keys, table, days):
    """The mean error on each day after a warm-up of so many, with a round a day."""
    (tmp_path / "tanhd.ini").write_text(MODEL.replace("1h", "10m") + "retrain_every = 1d\n" + keys)
    write_table(tmp_path / "table.csv", table)
    options = ["--every", "10m", "--warm-up", f"{days}d", "-o", "out.csv"]
    run("tanhctl", "backtest", "-c", "tanhd.ini", "y", "table.csv", *options, cwd=tmp_path)
    with open(tmp_path / "out.csv") as file:
        lines = [line for line in csv.DictReader(file) if line["actual"]]
    errors = [abs(float(line["actual"]) - float(line["predicted"])) for line in lines]
    return [statistics.fmean(errors[i : i + DAY]) for i in range(0, len(errors), DAY)]


@slow
@pytest.mark.parametrize("days", [10, 40])
@pytest.mark.parametrize(("channel", "gain"), [("a", 14.5), ("y", 0.3048)])
def test_a_change_of_unit_is_followed_though_every_round_falls_in_a_night_at_rest(
    tmp_path, days, channel, gain
):
    noise, table, a, b = random.Random(1), [], 0, 0
    for i in range((days + 5) * DAY):
        a, b = 0.9 * a + noise.gauss(0, 0.44), 0.9 * b + noise.gauss(0, 0.44)
        runs = 40 <= i % DAY < 112
        y = 50 + 10 * math.tanh(a) + 4 * b + noise.gauss(0, 0.4)
        table.append({"a": runs * (50 + 5 * a), "b": runs * (20 + 2 * b), "y": runs * y})
        table[-1][channel] *= gain if i >= (days + 1) * DAY else 1
    errors = backtest_errors(tmp_path, "", table, days)
    assert errors[1] > 10 * errors[0]
    assert errors[-1] < 2 * errors[0] * (gain if channel == "y" else 1)


@slow
@pytest.mark.parametrize("gain", [0.001, 0.293])
@pytest.mark.parametrize(
    "keys", ["features = auto", "target_lags = 0, 1, 138, 144\ncalendar = day"]
)
def test_a_forecast_that_reads_yesterday_follows_its_target_into_a_new_unit(tmp_path, keys, gain):
    """A forecast errs little at any level of its target, and its lags keep reading the old unit."""
    with open(data_file("tetouan/tetouan.csv")) as file:
        lines = list(csv.reader(file))[1 : 36 * DAY + 1]
    table = [{"a": line[1], "b": line[2], "y": float(line[4])} for line in lines]
    for row in table[30 * DAY + 50 :]:
        row["y"] *= gain
    errors = backtest_errors(tmp_path, f"horizon = 1h\n{keys}\n", table, 29)
    assert statistics.fmean(errors[4:6]) / gain < 2 * errors[0] < errors[1] / gain
