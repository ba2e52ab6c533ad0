"""scripts/demo, as a newcomer runs it."""

import os
import re
import signal
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest
from harness import (
    BIN,
    DEADLINE_SECONDS,
    ROOT,
    START,
    is_running,
    plant_values,
    run,
    slow,
    wait_until,
    write_table,
)

READING = re.compile(r"^\d\d:\d\d:\d\d +(\S+) +(\S+) +(\S+) +(\S+) +\S+ +(\w+)$", re.MULTILINE)


def run_demo(folder, *arguments, status=0):
    result = subprocess.run(
        [ROOT / "scripts" / "demo", *arguments],
        env={**os.environ, "TANHD_BIN": str(BIN), "TMPDIR": str(folder)},
        capture_output=True,
        text=True,
        timeout=5 * DEADLINE_SECONDS,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def report_of(output):
    return Path(re.search(r"file://(\S+)", output)[1])


@slow
def test_the_pump_wears_and_the_alarm_blames_its_pressure(daemon_folder):
    output = run_demo(daemon_folder, "--keep").stdout
    daemon = int(re.search(r"kill (\d+)", output)[1])
    try:
        assert "outlet follows heater by 20s" in output
        sound, worn = (READING.findall(part) for part in output.split("The impeller wears"))
        assert {row[-1] for row in sound} == {"normal"} and worn[-1][-1] == "ALARM"
        assert max(abs(float(row[0]) - float(row[1])) for row in sound + worn) < 0.5
        status = output.partition("== tanhctl status\n\n")[2]
        assert re.match(r"ALARM 1 of pump, since \S+ pressure was", status)
        assert "\nWorking: 2 of 2 models can predict now.\n\n" in status

        folder = report_of(output).parent
        history = (folder / "history.csv").read_text().splitlines()
        column = history[0].split(",").index("pressure")
        lowest = min(float(line.split(",")[column]) for line in history[1:7000])
        assert float(worn[-1][3]) > lowest, "no fixed limit would have seen it"
        assert "pressure" in report_of(output).read_text()

        def samples():
            return run("tanhctl", "-s", folder / "tanhd.sock", "channels").stdout

        before = samples()
        wait_until(lambda: samples() != before, "the pump to go on")
        with urlopen(re.search(r"http://\S+", output)[0]) as page:
            assert "pressure" in page.read().decode()
    finally:
        os.kill(daemon, signal.SIGTERM)
        wait_until(lambda: not is_running(daemon), "the daemon to stop")


@pytest.mark.parametrize("timed", [False, True])
@slow
def test_it_learns_a_column_of_a_users_table(daemon_folder, tmp_path, timed):
    rows = [
        {
            **({"timestamp": START + 600 * i} if timed else {}),
            '"a, ""$(x)"""': values["a"],
            "note": "fine",
            "Yield (t)": values["y"],
            "-b=1": values["b"],
        }
        for i, values in enumerate(map(plant_values, range(120)))
    ]
    table = write_table(tmp_path / "my data.csv", rows)
    output = run_demo(daemon_folder, table, "yield (t)").stdout
    error, guess = re.search(r"mean error was (\S+), against (\S+) for", output).groups()
    assert float(error) < float(guess) / 3
    assert [path for path in daemon_folder.rglob("*") if path.is_file()] == [report_of(output)]


def test_it_says_what_is_wrong_with_a_table(daemon_folder, tmp_path):
    table = write_table(tmp_path / "short.csv", [plant_values(i) for i in range(20)])
    assert "have readings: a, b, y" in run_demo(daemon_folder, table, "z", status=1).stderr
    assert "30 labelled rows" in run_demo(daemon_folder, table, "y", status=1).stderr
    table.write_text(table.read_text() + "1,2\n3,4,5\n")
    assert "line 22" in run_demo(daemon_folder, table, "y", status=1).stderr
    assert list(daemon_folder.iterdir()) == []
