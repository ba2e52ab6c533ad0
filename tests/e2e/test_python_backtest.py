"""tanhd.backtest() on pandas tables."""

import html
import json
import re
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from harness import QUICK_MODEL, plant_values, run
from pumps import WATCHED, pump_values

import tanhd

pytestmark = pytest.mark.filterwarnings("error::tanhd.TanhdWarning")

QUICK = {"steps": 300, "members": 2, "retrain_every": "100h", "warm_up": "100h"}


@pytest.fixture
def plant():
    index = pd.date_range("2001-01-01", periods=300, freq="60min", tz="Europe/Madrid")
    return pd.DataFrame(map(plant_values, range(300)), index)


def test_it_gives_tanhctls_results_as_tables(plant, tmp_path):
    config = tmp_path / "tanhd.ini"
    config.write_text(QUICK_MODEL + "retrain_every = 100h\n")
    plant.to_csv(tmp_path / "plant.csv", index_label="time")
    arguments = ["-c", config, "y", tmp_path / "plant.csv", "--warm-up", "100h"]
    expected = json.loads(run("tanhctl", "--json", "backtest", *arguments).stdout)

    result = tanhd.backtest(plant, "y", **QUICK)
    assert result.scores.loc["y", "mae"] == expected["mae"] < 0.2
    assert result.scores.loc["y", "baselines.mean"] == expected["baselines"]["mean"]
    table = result.predictions
    assert list(table.index) == list(plant.index[100:]) and str(table.index.tz) == "Europe/Madrid"
    assert list(table["actual"]) == list(plant["y"][100:])
    assert (table["actual"] - table["predicted"]).abs().mean() == pytest.approx(expected["mae"])
    assert list(result.rounds["time"]) == [plant.index[100], plant.index[200]]
    assert result.importance["y"].idxmax() == "a" and result.alarms.empty
    assert "200 rows" in repr(result)

    configured = tanhd.backtest(plant, config=config, model="y", warm_up=timedelta(hours=100))
    pd.testing.assert_frame_equal(configured.predictions, table)
    assert tanhd.backtest(plant, config=config, model="y", inputs=["b"]).raw["features"] == ["b"]


@pytest.mark.parametrize(
    "names",
    [
        ("0", "1", "2"),
        ("time", "year", "quality"),
        ("tz", "unit", "value"),
        ("kW", "°C", "%"),
        ('a;b,"c" #1', "<script>x</script>", "=SUM(A1)"),
    ],
)
def test_columns_may_have_any_names_and_stay_text_in_the_notebook(plant, names, tmp_path):
    expected = tanhd.backtest(plant, "y", **QUICK).predictions
    result = tanhd.backtest(plant.set_axis(names, axis=1), names[2], **QUICK)
    pd.testing.assert_frame_equal(result.predictions, expected.assign(target=names[2]), False)
    shown = re.fullmatch(
        r'<iframe sandbox [^<>]*srcdoc="([^"<>]*)"[^<>]*></iframe>', result._repr_html_()
    )
    assert html.unescape(shown[1]) == result.html and "<script>" not in result.html
    result.save(tmp_path / "report.html")
    assert "<svg" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "classes", [("-low", "high, very"), (False, True), (-1, 2.5), ("01", "on")]
)
def test_classes_come_back_as_they_went_in(plant, classes):
    plant["y"] = [classes[int(a > 0)] for a in plant["a"]]
    plant["b"] = pd.Categorical(np.where(plant["b"] > 0.5, "open", "shut"))
    categories = {"y": classes} if classes[0] == -1 else None
    result = tanhd.backtest(plant, "y", categories=categories, **QUICK)
    assert result.raw["features"] == ["a", "b=open", "b=shut"]
    assert list(result.predictions["actual"]) == list(plant["y"][100:])
    hits = result.predictions["actual"] == result.predictions["predicted"]
    assert hits.mean() == pytest.approx(result.scores.loc["y", "accuracy"]) and hits.mean() > 0.9


def test_a_curve_with_late_labels_gaps_and_marks(plant):
    plant.iloc[150:160, 2] = np.nan
    marks = pd.DataFrame({"start": [plant.index[280]], "end": [None], "kind": ["fault"]})
    result = tanhd.backtest(plant, "y", horizon="1h-3h", label_delay="2h", marks=marks, **QUICK)
    assert list(result.curve["horizon"]) == [1, 2, 3] == list(result.predictions["horizon"][:3])
    assert result.raw["marked"] >= 20
    assert result.predictions["actual"].loc[plant.index[151]].isna().all()


def test_a_forecast_needs_no_inputs_and_its_calendar_is_local(plant):
    result = tanhd.backtest(plant[["y"]], "y", horizon="2h", features="auto", **QUICK)
    assert result.scores.loc["y", "mae"] < result.scores.loc["y", "baselines.persistence"]

    def error(frame, **zone):
        return tanhd.backtest(frame, "y", calendar="day", **zone, **QUICK).raw["mae"]

    in_utc = plant.tz_convert("UTC")
    assert error(plant) == error(in_utc, zone="Europe/Madrid") != error(in_utc)
    assert error(plant.reset_index()) == error(plant)


def test_an_untidy_table_gives_the_result_of_a_clean_one(plant):
    clean = tanhd.backtest(plant, "y", **QUICK).raw["mae"]
    notes = ["ok", "changed filter\nchecked oil"] * 150
    untidy = plant.assign(a=plant["a"].map(repr), device="pump1", spare=float("nan"), note=notes)
    with pytest.warns(tanhd.TanhdWarning, match="'device', 'spare', 'note'. are no inputs"):
        assert tanhd.backtest(untidy, "y", **QUICK).raw["mae"] == clean
    one, two = (plant.assign(mode=[first, "stop", "run"] * 100) for first in ("run", "Run"))
    assert len({tanhd.backtest(each, "y", **QUICK).raw["mae"] for each in (one, two)}) == 1
    assert tanhd.backtest(plant.set_axis([0, 1, 2], axis=1), 2, **QUICK).raw["mae"] == clean


def test_a_flag_with_gaps_is_a_class_and_a_class_named_as_a_gap_is_refused(plant):
    flag = (plant["a"] > 0).astype(object).where(plant["b"] > plant["b"].min())
    assert tanhd.backtest(plant.assign(y=flag), "Y", **QUICK).raw["accuracy"] > 0.9
    with pytest.raises(ValueError, match='"NA" under y would be read as no value'):
        tanhd.backtest(plant.assign(y=["NA", "EU"] * 150), "y", **QUICK)


def test_a_monitor_gives_alarms_and_faults():
    index = pd.date_range("2001-01-01", periods=600, freq="1min", tz="UTC")
    rows = [{**pump_values(i, pressure=i >= 550), "broken": i >= 550} for i in range(600)]
    frame = pd.DataFrame(rows, index)
    keys = {"channels": sorted(WATCHED), "inputs": "speed", "truth": "broken"}
    result = tanhd.backtest(frame[400:], baseline=frame[:400], **keys)
    assert result.scores.loc["monitor", "f1"] > 0.9
    assert list(result.faults["start"]) == [index[550]] == list(result.alarms["start"])
    assert result.alarms["end"].isna().all()
    assert set(result.predictions.query("alarm")["channel"]) == {"pressure"}


def test_what_is_wrong_is_named(plant, monkeypatch, tmp_path):
    with pytest.raises(tanhd.BadConfig, match='did you mean "steps"'):
        tanhd.backtest(plant, "y", stepps=3)
    with pytest.raises(tanhd.DaemonError, match="NOX"):
        tanhd.backtest(plant, "NOX")
    with pytest.raises(ValueError, match="give the model's step"):
        tanhd.backtest(plant.iloc[[0, 1, 3, 7, 20]], "y")
    with pytest.warns(tanhd.TanhdWarning, match="1 words in columns of numbers"):
        tanhd.backtest(plant.assign(a=["Bad", *plant["a"][1:]]), "y", **QUICK)
    monkeypatch.setenv("TANHD_BIN", str(tmp_path))
    with pytest.raises(tanhd.NotInstalled, match="needs the program tanhctl"):
        tanhd.backtest(plant, "y")
