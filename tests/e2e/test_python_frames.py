"""pandas tables into a daemon and out again."""

import io
import signal
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from harness import START, plant_values, wait_until

import tanhd

pytestmark = pytest.mark.filterwarnings("error::tanhd.TanhdWarning")


def times(count, every="1h", start="2001-01-01", zone="UTC"):
    index = pd.date_range(start, periods=count, freq=every, tz=zone, name="time")
    return pd.DatetimeIndex(index.as_unit("ns"), freq=None)


@pytest.fixture
def client(start_daemon):
    with start_daemon("[channel mode]\ncategories = idle, on\n").python() as client:
        yield client


def test_a_large_table_comes_back_the_same_and_in_chunks(client):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(25_000, 3)), times(25_000, "1000000007ns"), [*"abc"])
    frame.loc[random.random(len(frame)) < 0.5, "b"] = np.nan
    frame.iloc[:-5, 2] = np.nan
    assert client.write_frame(frame.sample(frac=1, random_state=0)) == frame.count().sum()
    pd.testing.assert_frame_equal(client.read_frame(), frame, check_exact=True)
    chunks = list(client.read_frames(["c", "b", "a"]))
    assert len(chunks) > 2
    pd.testing.assert_frame_equal(pd.concat(chunks), frame[[*"cba"]], check_exact=True)
    part = client.read_frame("a", frame.index[7], frame.index[9])
    assert list(part.index) == list(frame.index[7:10])


def test_a_span_without_samples_is_an_empty_table(client):
    assert client.read_frame().empty
    assert client.write_frame(pd.DataFrame({"a": []}, times(0))) == 0
    client.write({"a": 1})
    empty = client.read_frame(["a"], end=START)
    assert empty.shape == (0, 1) and str(empty.index.tz) == "UTC"
    assert list(client.read_frames(["a"], end=START)) == []
    with pytest.raises(tanhd.BadRequest, match="nothing"):
        client.read_frame(["a", "nothing"])


def test_requests_fit_a_small_store_however_wide_the_table(start_daemon):
    with start_daemon("[store]\nmax_size = 4MB\n").python() as client:
        rows = client.status().store.largest_write // 1500 + 2
        frame = pd.DataFrame(np.ones((rows, 1500)), times(rows))
        assert client.write_frame(frame) == frame.size


def test_every_type_of_column(client):
    frame = pd.DataFrame(
        {
            "mode": pd.Categorical(["idle", None, "on"]),
            "level": pd.Categorical([3, 5, None]),
            "flag": [True, False, True],
            "maybe": pd.array([True, None, False], "boolean"),
            "count": pd.array([1, 2, None], "Int64"),
            "small": np.float32([0.5, 0.25, np.nan]),
            "objects": [Decimal("1.5"), None, np.int8(3)],
            "never": pd.array([None] * 3, "Float64"),
        },
        times(3),
    )
    assert client.write_frame(frame) == 15
    expected = frame.drop(columns="never").astype(object)
    back = client.read_frame(expected.columns)
    for name in expected:
        assert back[name].dropna().to_dict() == expected[name].dropna().to_dict(), name
    assert (back.drop(columns="mode").dtypes == np.float64).all()


def test_a_missing_value_is_no_sample_unless_gaps_are_asked_for(client):
    series = pd.Series([1, np.nan], times(2), name="a")
    client.write_frame(series)
    assert client.read("a").values == [1]
    client.write_frame(series, gaps=True)
    assert client.read("a").values == [1, None]


def test_text_that_no_model_would_read_is_stored_with_a_warning(client):
    with pytest.warns(tanhd.TanhdWarning, match='"flow" holds text, such as "1,5"'):
        client.write_frame(pd.DataFrame({"flow": ["1,5", 2]}, times(2)))
    assert list(client.read_frame()["flow"]) == ["1,5", 2]


def test_zones_and_the_hour_that_comes_twice(client):
    aware = times(5, start="2001-10-28", zone="Europe/Madrid")
    naive = pd.DataFrame({"when": aware.tz_localize(None), "a": range(5)})
    client.write_frame(naive, zone="Europe/Madrid")
    assert list(client.read_frame().index) == list(aware)
    local = client.read_frame("a", "2001-10-28 01:00", "now", zone="Europe/Madrid")
    pd.testing.assert_index_equal(local.index, aware[1:])
    client.write_frame(naive.iloc[::-1], zone="Europe/Madrid")
    assert list(client.read_frame()["a"]) == [0, 1, 2, 3, 4]
    since = np.int64(aware[3].timestamp())
    assert list(client.read_frame("a", since, zone="Europe/Madrid")["a"]) == [3, 4]
    with pytest.raises(ValueError, match="skip or repeat 2001-10-28 02:00"):
        client.write_frame(naive.iloc[:3], zone="Europe/Madrid")
    with pytest.warns(tanhd.TanhdWarning, match="taken as UTC"):
        client.write_frame(naive.iloc[:1].rename(columns={"a": "b"}), time="when")
    assert client.read("b").times[0].isoformat() == "2001-10-28T00:00:00+00:00"


BAD_TABLES = {
    "needs a time index": pd.DataFrame({"time": ["2001-01-01"], "a": [1]}),
    "row 1 has NaT": pd.DataFrame({"a": [1, 2]}, pd.DatetimeIndex(["2001", None], tz="UTC")),
    '"b" is infinite': pd.DataFrame({"a": [1, 2], "b": [0, -np.inf]}, times(2)),
    "more digits": pd.DataFrame({"a": [1, 2**62 + 1]}, times(2)),
    '"b" has the value Timestamp': pd.DataFrame({"a": [1, 2], "b": times(2)}, times(2)),
    '"b" has the value Timedelta': pd.DataFrame({"b": pd.to_timedelta([1, 2])}, times(2)),
    "would be one channel": pd.DataFrame({"AT": [1], "at ": [2]}, times(1)),
    '"a" has two values at 2001-01-01': pd.DataFrame({"a": [1, 2]}, times(1).repeat(2)),
    "needs a name": pd.Series([1], times(1)),
    "outside the years": pd.DataFrame({"a": [1]}, np.array(["1500-01-01"], "datetime64[s]")),
}


@pytest.mark.parametrize("cause", BAD_TABLES)
def test_a_table_that_cannot_be_stored_as_it_is_stores_nothing(client, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        client.write_frame(BAD_TABLES[cause])
    assert client.status().samples == 0


def test_rows_of_one_time_that_agree_and_labels_of_two_levels(client):
    frame = pd.DataFrame({("p", "a"): [1, 1], ("p", "b"): [np.nan, 2]}, times(1).repeat(2))
    client.write_frame(frame)
    assert client.read_frame().to_dict("list") == {"p.a": [1], "p.b": [2]}


def test_a_file_read_in_chunks_is_one_import(daemon):
    text = pd.DataFrame(map(plant_values, range(300)), times(300)).to_csv()
    chunks = pd.read_csv(io.StringIO(text), index_col=0, parse_dates=True, chunksize=50)
    with daemon.python() as client:
        assert client.write_frame(chunks) == 900
        assert wait_until(lambda: client.history("y"), "a round")[0].rows == 300


def test_a_restart_in_the_middle_loses_nothing_and_a_failure_says_what_was_stored(daemon):
    def chunks():
        yield pd.DataFrame({"a": [1, 2]}, times(2))
        daemon.restart(signal.SIGKILL)
        yield pd.DataFrame({"b": [3, 4]}, times(2))
        yield pd.DataFrame({"a": [5]}, times(1, start="2200-01-01"))

    with daemon.python() as client:
        with pytest.raises(tanhd.BadRequest, match="ahead of the clock.*; 4 samples were stored"):
            client.write_frame(chunks())
        assert client.read_frame().to_dict("list") == {"a": [1, 2], "b": [3, 4]}
