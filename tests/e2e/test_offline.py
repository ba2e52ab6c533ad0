"""`tanhctl rows` and `tanhctl fit`, and the configuration files that ship."""

import csv
import json
import math
import random
import re

import pytest
from harness import QUICK_MODEL, ROOT, data_file, plant_values, run, slow, write_table
from safetensors import safe_open


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def offline(tmp_path):
    """offline(command, *arguments) runs it on the model y and a table with a row an hour."""

    def offline(command, *arguments, config=QUICK_MODEL, table=None, model="y", **options):
        (tmp_path / "tanhd.ini").write_text(config)
        write_table(tmp_path / "table.csv", table or [plant_values(i) for i in range(200)])
        common = ["-c", "tanhd.ini", model, "table.csv", "--every", "1h"]
        return run("tanhctl", command, *common, *arguments, cwd=tmp_path, **options)

    return offline


def test_rows_show_lags_and_the_label_one_horizon_ahead(offline):
    table = [{"a": i, "b": 10 * i, "y": 100 * i} for i in range(4)]
    changes = ["--set", "lags=0-1", "--set", "horizon=2h", "--set", "target_lags=0"]
    result = offline("rows", *changes, table=table)
    assert result.stdout.splitlines() == [
        "time,a,a[-1],b,b[-1],y,y[+2]",
        "2001-01-01T01:00:00Z,1,0,10,0,100,300",
    ]
    assert "rows left out: 3 lack a" in result.stderr

    reply = json.loads(offline("rows", "--json", *changes, table=table).stdout)
    assert reply["labels"] == ["y[+2]"]
    assert reply["rows"] == [
        {"time": "2001-01-01T01:00:00Z", "features": [1, 0, 10, 0, 100], "labels": [300]}
    ]
    assert reply["left_out"] == [{"channel": "a", "missing": "input", "rows": 3}]


def test_the_window_limits_fit_but_not_rows(offline):
    assert len(offline("rows", "--set", "window=50").stdout.splitlines()) == 201
    assert json.loads(offline("fit", "--json", "--set", "window=50").stdout)["rows"] == 50


def test_names_and_categories_stay_text_in_a_spreadsheet(offline):
    config = '[model y]\ninputs = "=a, b"\ntarget = y\nstep = 1h\n[channel y]\ncategories = @x, -1'
    table = [{'"=a, b"': -2, "y": "@x"}, {'"=a, b"': 3, "y": -1}]
    rows = list(csv.reader(offline("rows", config=config, table=table).stdout.splitlines()))
    assert [row[1:] for row in rows] == [["'=a, b", "y"], ["-2", "'@x"], ["3", "-1"]]


def test_a_misspelt_channel_gets_the_nearest_column(offline):
    table = [{"a": 1, "pressure": 2, "y": 3}]
    result = offline("rows", "--set", "inputs=presure", table=table, status=1)
    assert 'did you mean "pressure"?' in result.stderr


def test_a_column_of_words_asks_for_categories(offline):
    result = offline("fit", table=[{"a": 1, "b": "idle", "y": 3}], status=1)
    assert "categories under [channel b]" in result.stderr


def test_no_complete_row_is_an_error_that_says_why(offline):
    reply = json.loads(offline("fit", "--json", "--set", "lags=500", status=1).stdout)
    assert "200 lack a" in reply["error"]["message"]


def test_bad_usage_and_bad_configuration_exit_with_2(offline):
    assert 'did you mean "steps"?' in offline("fit", "--set", "stepss=1", status=2).stderr
    assert "configured: y" in offline("fit", model="z", status=2).stderr
    assert "tanhd.ini:1" in offline("rows", config="step = 1h", status=2).stderr
    assert "usage" in offline("rows", "-o", "file", status=2).stderr


def test_fit_reports_its_round_and_saves_the_row_recipe(offline, tmp_path):
    config = "[daemon]\nstate = /nonexistent/state\n" + QUICK_MODEL
    reply = json.loads(offline("fit", "--json", "-o", "y.safetensors", config=config).stdout)
    assert (reply["rows"], reply["steps"]) == (200, 300)
    assert reply["mse"] < 0.5  # The target's variance is above 5.
    assert reply["seconds"] > 0
    with safe_open(tmp_path / "y.safetensors", "numpy") as file:
        recipe = json.loads(file.metadata()["rows"])
    assert [channel["name"] for channel in recipe["inputs"]] == ["a", "b"]


def test_a_back_end_that_the_user_ruled_out_is_passed_over_only_in_the_json(offline):
    config = "[training]\ndevice = cpu\n" + QUICK_MODEL
    env = {"TANHD_BACKEND": ""}
    reply = json.loads(offline("fit", "--json", config=config, env=env).stdout)
    assert reply["backend"].startswith("cpu-")
    assert reply["passed_over"][0]["backend"] == "cuda-fused"
    assert "device = cpu" in reply["passed_over"][0]["reason"]
    assert "cuda" not in offline("fit", config=config, env=env).stdout


def test_fit_scores_a_classifier_by_accuracy(offline):
    table = [plant_values(i) for i in range(200)]
    table = [{**row, "y": "high" if row["a"] > 0 else "low"} for row in table]
    config = QUICK_MODEL + "[channel y]\ncategories = low, high\n"
    reply = json.loads(offline("fit", "--json", config=config, table=table).stdout)
    assert reply["accuracy"] > 0.95
    assert "mse" not in reply


def test_a_model_that_cannot_be_saved_fails_the_command(offline):
    assert "absent/y" in offline("fit", "-o", "absent/y", status=1).stderr


@slow
def test_the_sine_example_reaches_its_error(tmp_path):
    points = random.Random(1)
    xs = [points.random() for _ in range(50)]
    table = write_table(tmp_path / "sine.csv", [{"x": x, "y": math.sin(x)} for x in xs])
    config = ROOT / "config" / "examples" / "sine.ini"
    result = run("tanhctl", "--json", "fit", "-c", config, "sine", "--every", "1s", table)
    reply = json.loads(result.stdout)
    assert (reply["rows"], reply["steps"]) == (50, 10000)
    assert reply["mse"] < 1e-4


def test_the_shipped_configuration_loads_also_with_every_line_in_use(tmp_path):
    shipped = ROOT / "config" / "tanhd.ini"
    run("tanhd", "--check", "-c", shipped)
    (tmp_path / "all.ini").write_text(re.sub(r"(?m)^;(?=\S)", "", shipped.read_text()))
    run("tanhd", "--check", "-c", tmp_path / "all.ini")


def test_every_key_is_explained_in_the_shipped_file_and_the_manual():
    keys = re.findall(r'\{"(\w+)", value_', (ROOT / "core/config/keys.c").read_text())
    shipped = (ROOT / "config" / "tanhd.ini").read_text()
    manual = (ROOT / "docs" / "configuration.md").read_text()
    assert len(keys) > 40
    assert [key for key in keys if f";{key} =" not in shipped or f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    ("model", "files", "features", "least_rows"),
    [
        ("room", ["sml2010/NEW-DATA-1.T15.txt", "sml2010/NEW-DATA-2.T15.txt"], 12, 4100),
        ("load", ["tetouan/tetouan.csv"], 10, 52416 - 144 - 6),
        ("occupancy", ["occupancy/datatest.txt", "occupancy/datatraining.txt"], 5, 10800),
    ],
)
def test_the_public_tasks_make_their_rows(model, files, features, least_rows):
    result = run("tanhctl", "rows", "-c", data_file("tasks.ini"), model, *map(data_file, files))
    header, *rows = csv.reader(result.stdout.splitlines())
    assert len(header) == 1 + features + 1
    assert len(rows) >= least_rows
