"""Tables as users have them, read by `tanhctl rows`."""

import gzip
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


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16le", "windows-1252"])
def test_another_encoding_is_read_only_when_it_is_named(rows, tmp_path, encoding):
    table = tmp_path / "table.csv"
    # Longer than one block of the conversion.
    text = "# °C\n" * 20000 + (TABLES / "clean.csv").read_text().replace("temp", "°C")
    table.write_text(text, encoding=encoding)
    channels = ("flow", "°C")
    assert "--encoding" in rows(table, channels=channels, status=1).stderr
    result = rows(table, "--encoding", encoding, channels=channels)
    assert result.stdout == PUMP_ROWS.replace("temp", "°C")


def test_gzip_is_read_whole_or_not_at_all(rows, tmp_path):
    table = tmp_path / "table.csv.gz"
    table.write_bytes(gzip.compress((TABLES / "clean.csv").read_bytes()))
    assert rows(table).stdout == PUMP_ROWS
    table.write_bytes(table.read_bytes()[:-12])
    assert "cut short" in rows(table, status=1).stderr


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("a.XLSX", "save the sheet as CSV"), ("a.xls", "workbook"), ("a.parquet", "read_parquet")],
)
def test_a_binary_table_is_refused_with_the_way_to_convert_it(rows, tmp_path, name, remedy):
    (tmp_path / name).write_bytes(b"\x01\x00" * 100)
    assert remedy in rows(tmp_path / name, status=1).stderr


def test_a_long_table_gives_the_rows_of_a_wide_one(rows, tmp_path):
    table = tmp_path / "long.csv"
    lines = ["k,at,x,flag"]
    for line in PUMP_ROWS.splitlines()[1:]:
        time, flow, temp = line.split(",")
        lines += [f"flow,{time},{flow},7", f"temp,{time},{temp},7"]
    lines += ["flow,2025-03-13T00:00:00Z,0,1", "temp,2025-03-13T00:00:00Z,63,7"]
    table.write_text("\n".join(lines))
    result = rows(table, "--name=k", "--value=x", "--quality=flag", "--good=7")
    assert result.stdout == PUMP_ROWS


def test_a_file_for_each_sensor_is_not_mixed(rows, tmp_path):
    files = [tmp_path / "flow.csv", tmp_path / "temp.csv"]
    for value, path in enumerate(files):
        path.write_text(f"entity_id,state,time\n{path.stem},{value},2025-03-12T22:00:00Z\n")
    assert '--name "entity_id"' in rows(*files, status=1).stderr
    assert rows(*files, "--name", "entity_id").stdout.endswith("2025-03-12T22:00:00Z,0,1\n")


def test_import_counts_what_is_there_afterwards(daemon, tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    first.write_text("time,a\n2025-03-12 10:00,1\n2025-03-12 12:00,2\n2025-03-12 10:00,3\n")
    second.write_text("time,a\n2025-03-12 09:00,4\n2025-03-12 10:00,3\n2025-03-12 12:00,5\n")
    result = daemon.ctl("--json", "import", first, second)
    reply = json.loads(result.stdout)
    assert daemon.connect().ok("read", channel="a")["values"] == [4, 3, 5]
    assert (reply["stored"], [file["replaced"] for file in reply["files"]]) == (3, [1, 1])
    assert "1 row replaces a different value of the same time, from line 4" in result.stderr


@pytest.mark.parametrize(
    "options",
    [
        ["--every", "5"],
        ["--zone", "Mars"],
        ["--date-order", "ymd"],
        ["--start", "2020-01-01"],
        ["--time-unit", "weeks"],
        ["--encoding", "runes"],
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
