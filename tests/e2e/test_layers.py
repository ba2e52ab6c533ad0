"""Networks that are more than a chain of dense layers, as a user configures them."""

import base64
import json
import math
import random

import pytest
from harness import HOUR, START, check_layered_backend, example, run, slow, write_table
from safetensors.numpy import load

QUICK = "members = 2\nsteps = 300\n"
STATES = ["idle", "running", "unbalanced"]


def vibration(count, seed):
    """At 100 Hz. Each state lasts two seconds; running hums, and unbalance adds a slow wobble."""
    noise = random.Random(seed)
    for i in range(count):
        state = i // 200 % 3
        hum, wobble = (state > 0) * math.sin(1.9 * i), (state > 1) * math.sin(0.45 * i)
        axes = {"ax": hum + wobble, "ay": 0.5 * hum - wobble, "az": 9.81 + 0.3 * hum}
        values = {name: value + noise.gauss(0, 0.2) for name, value in axes.items()}
        yield {**values, **({"state": STATES[state]} if i % 200 >= 32 else {})}


@slow
def test_the_accelerometer_example_tells_the_states_apart(start_daemon):
    daemon = start_daemon(example("vibration.ini"))
    rows = [*vibration(1800, 1)]
    later = [*vibration(600, 2)]
    rows += [{name: row[name] for name in ("ax", "ay", "az")} for row in later]
    daemon.client.ok(
        "write", samples=[{"time": START + i / 100, "values": row} for i, row in enumerate(rows)]
    )
    check_layered_backend(daemon.wait_for_version("vibration"))
    right = [
        daemon.client.ok("predict", model="vibration", at=START + 18.001 + i / 100)["outputs"][
            "state"
        ]["value"]
        == row["state"]
        for i, row in enumerate(later)
        if "state" in row
    ]
    assert sum(right) / len(right) > 0.95


def test_a_branched_classifier_is_trained_stored_and_served(start_daemon):
    layers = "dense(3, tanh), batchnorm, add(dense(2), dense(2)), softmax"
    daemon = start_daemon(
        f"[channel side]\ncategories = in, out\n[model m]\ninputs = a, b\ntarget = side\nstep = 1h\nlayers = {layers}\nrecipe = plain\nlearning_rate = 0.02\nsteps = 600\n"
    )
    draw = random.Random(0)
    points = [{"a": draw.uniform(-2, 2), "b": draw.uniform(-2, 2)} for _ in range(300)]
    samples = [
        {
            "time": START + i * HOUR,
            "values": {**point, "side": "in" if abs(point["a"] + point["b"]) < 1 else "out"},
        }
        for i, point in enumerate(points)
    ]
    daemon.client.ok("write", samples=samples)
    check_layered_backend(daemon.wait_for_version("m"))
    before = daemon.client.ok("predict", model="m", rows=[[1, -1], [1.5, 1.5], [-1.5, -1.5]])[
        "rows"
    ]
    # A second softmax would keep every probability under 0.74.
    assert [round(row["side"]["probabilities"]["in"], 1) for row in before] == [1, 0, 0]
    daemon.restart()
    assert daemon.client.ok("predict", model="m", rows=[[1, -1]])["rows"] == before[:1]
    tensors = load(base64.b64decode(daemon.client.ok("get_model", model="m")["data"]))
    assert tensors["members.0.layers.1.running_var"].shape == (3,)
    assert tensors["members.0.layers.4.weight"].shape == (2, 3)


@slow
def test_a_convolution_finds_a_hot_spot_in_an_array_and_is_backtested(tmp_path):
    layers = "reshape(16, 16, 3), conv(3x3, 1, relu), flatten, dense(2)"
    (tmp_path / "c.ini").write_text(
        f"[model m]\ninputs = p{{0-767}}\ntarget = x, y\nstep = 1h\nbatch = 32\nlayers = {layers}\n{QUICK}retrain_every = 1000h\n"
    )
    draw, rows = random.Random(0), []
    for _ in range(330):
        x, y = draw.uniform(3, 12), draw.uniform(3, 12)
        heat = [math.exp(-((i // 3 % 16 - x) ** 2 + (i // 48 - y) ** 2) / 18) for i in range(768)]
        rows.append(
            {
                **{f"p{i}": round(h + draw.gauss(0, 0.05), 2) for i, h in enumerate(heat)},
                "x": x,
                "y": y,
            }
        )
    arguments = ["-c", "c.ini", "m", write_table(tmp_path / "t.csv", rows), "--every", "1h"]
    fitted = json.loads(
        run("tanhctl", "--json", "fit", *arguments, "-o", "m.st", cwd=tmp_path).stdout
    )
    check_layered_backend(fitted)
    assert load((tmp_path / "m.st").read_bytes())["members.1.layers.1.weight"].shape == (1, 3, 3, 3)
    result = json.loads(
        run("tanhctl", "--json", "backtest", *arguments, "--warm-up", "280h", cwd=tmp_path).stdout
    )
    assert result["mae"] < 0.25 * result["baselines"]["mean"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            "layers = series, conv(5, 8), dense(1)",
            "layer 3: dense needs the shape (32), but gets (4, 8)",
        ),
        (
            "layers = series, conv(9, 8)",
            "layer 2: conv's window (9) does not fit in the shape (8, 2)",
        ),
        ("layers = series, flatten, dense(1)\ncalendar = day", "series cannot turn (18) into"),
        ("layers = series, flatten, dense(1)\nsummary = min, max", "series cannot turn (32) into"),
        ("layers = series(4), flatten, dense(1)", "series(4) does not fit inputs of 8 lags"),
        ("layers = batchnorm, dense(1)\nbatch = 1", "batchnorm needs a batch of at least 2"),
    ],
)
def test_layers_that_do_not_fit_are_a_configuration_error(tmp_path, keys, message):
    (tmp_path / "c.ini").write_text(
        f"[model m]\ninputs = a, b\ntarget = y\nstep = 1s\nlags = 0-7\n{keys}\n"
    )
    said = run("tanhd", "-c", tmp_path / "c.ini", "--check", status=2).stderr
    assert message in said and "c.ini:6" in said
