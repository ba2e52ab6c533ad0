"""Tables as users have them, read by `tanhctl rows`."""

import json

import pytest
from harness import ROOT, data_file, run

TABLES = ROOT / "tests" / "e2e" / "tables"
READABLE = sorted(
    path.name for path in TABLES.iterdir() if not path.name.startswith(("refuse_", "README"))
)

# The third row has a gap for flow, which must end the hold rather than be passed over.
PUMP_ROWS = """time,flow,temp
2025-03-12T22:00:00Z,3.25,61.5
2025-03-12T23:00:00Z,3.5,62
2025-03-13T01:00:00Z,4,1063.5
"""


@pytest.fixture
def rows(tmp_path):
    """rows(*arguments) runs the command on a model of one input and one target."""

    def rows(*arguments, channels=("flow", "temp"), **options):
        config = tmp_path / "tanhd.ini"
        config.write_text(f"[model m]\ninputs = {channels[0]}\ntarget = {channels[1]}\nstep = 1h\n")
        return run("tanhctl", "rows", "-c", config, "m", *arguments, **options)

    return rows


def times_of(result):
    return [line.split(",")[0] for line in result.stdout.splitlines()[1:]]


@pytest.mark.parametrize("name", READABLE)
def test_every_form_of_a_table_gives_the_same_rows(rows, name):
    assert rows(TABLES / name).stdout == PUMP_ROWS


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("refuse_ambiguous_dates.csv", ["line 2", "--date-order"]),
        ("refuse_same_name.csv", ["line 1", '"flow" and "Flow"']),
        ("refuse_short_row.csv", ["line 3", "2 fields"]),
    ],
)
def test_one_bad_file_fails_the_command_and_names_the_cause(rows, name, causes):
    result = rows(TABLES / "clean.csv", TABLES / name, status=1)
    assert result.stdout == ""
    assert all(cause in result.stderr for cause in [name, *causes]), result.stderr


def test_it_says_how_it_read_the_file(rows):
    assert "totals or averages passed over: 2" in rows(TABLES / "with_totals.csv").stderr
    assert (
        "separated by semicolons; header on line 1; decimal commas; "
        "time from Date, Time (day first, UTC)"
    ) in rows(TABLES / "spreadsheet_export.csv").stderr


@pytest.mark.parametrize("path", ["-", "/dev/stdin"])
def test_a_pipe_is_read_like_a_file(rows, path):
    assert rows(path, input=(TABLES / "clean.csv").read_text()).stdout == PUMP_ROWS


def test_options_settle_the_date_order_and_the_zone(rows):
    result = rows(
        TABLES / "refuse_ambiguous_dates.csv", "--date-order", "dmy", "--zone", "Europe/Madrid"
    )
    assert times_of(result) == ["2025-04-03T08:00:00Z", "2025-04-03T09:00:00Z"]


def test_files_without_times_follow_on(rows, tmp_path):
    table = tmp_path / "untimed.csv"
    table.write_text("flow,temp\n1,2\n3,4\n")
    assert times_of(rows(table, table, "--every", "1h")) == [
        f"2001-01-01T0{hour}:00:00Z" for hour in range(4)
    ]
    assert times_of(rows(table, "--every=1h", "--start=2020-05-01"))[0] == "2020-05-01T00:00:00Z"


def test_utf16_is_refused_with_the_remedy(rows, tmp_path):
    table = tmp_path / "wide.csv"
    table.write_text((TABLES / "clean.csv").read_text(), encoding="utf-16")
    assert "save the table as CSV in UTF-8" in rows(table, status=1).stderr


@pytest.mark.parametrize(
    "options",
    [
        ["--every", "5"],
        ["--zone", "Mars"],
        ["--date-order", "ymd"],
        ["--start", "2020-01-01"],
        ["--time", "time", "--every", "1h"],
    ],
)
def test_a_bad_table_option_is_bad_usage(rows, options):
    assert options[0] in rows(TABLES / "clean.csv", *options, status=2).stderr


@pytest.mark.parametrize(
    ("name", "channels", "count", "width", "first"),
    [
        ("cascaded_tanks/dataBenchmark.csv", ("uEst", "yEst"), 1024, 5, "2001-01-01T00:00"),
        ("gas_turbine/gt_2015.csv", ("AFDP", "NOX"), 7384, 11, "2001-01-01T00:00"),
        ("power_plant/ccpp.csv", ("AT", "EP"), 9568, 5, "2001-01-01T00:00"),
        ("nab/machine_temperature_system_failure.csv", ("", "value"), 22695, 1, "2013-12-02T21:15"),
        ("occupancy/datatest.txt", ("CO2", "Occupancy"), 2665, 6, "2015-02-02T14:19"),
        ("occupancy/datatest2.txt", ("CO2", "Occupancy"), 9752, 6, "2015-02-11T14:48"),
        ("sml2010/NEW-DATA-1.T15.txt", ("", "12:Precipitacion"), 2764, 22, "2012-03-13T11:45"),
        ("sml2010/NEW-DATA-2.T15.txt", ("", "12:Precipitacion"), 1373, 22, "2012-04-18T00:00"),
        ("tetouan/tetouan.csv", ("", "Zone 2 Power Consumption"), 52416, 6, "2017-01-01T00:00"),
    ],
)
def test_public_data_reads_as_it_is(rows, name, channels, count, width, first):
    timing = ["--every", "1h"] if first.startswith("2001") else []
    result = rows(data_file(name), "--json", "--set", "calendar=day", *timing, channels=channels)
    (read,) = json.loads(result.stdout)["files"]
    assert (read["rows"], len(read["channels"]), read["skipped"]) == (count, width, [])
    assert read["from"] == first + ":00Z"
