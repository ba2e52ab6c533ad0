"""scripts/demo, without its pauses."""

import os
import re
import subprocess

import pytest
from harness import BIN, DEADLINE_SECONDS, ROOT, START, plant_values, slow, write_table

LINE = re.compile(r"^ *\d+ +(\S+) #+ +v(\d+) +(\S+)", re.MULTILINE)


def run_demo(folder, *arguments, status=0):
    result = subprocess.run(
        [ROOT / "scripts" / "demo", *arguments],
        env={**os.environ, "TANHD_BIN": str(BIN), "TMPDIR": str(folder), "TANHD_DEMO_PACE": "0"},
        capture_output=True,
        text=True,
        timeout=5 * DEADLINE_SECONDS,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    assert list(folder.iterdir()) == []
    return result


@slow
def test_the_error_falls_jumps_when_the_pump_wears_and_recovers(daemon_folder):
    output = run_demo(daemon_folder).stdout
    new, worn = (LINE.findall(part) for part in output.split("--- the impeller wears ---"))
    assert [int(version) for _, version, _ in new + worn] == list(range(2, 27))
    assert float(new[-1][0]) < float(new[0][0]) / 2
    assert float(worn[0][0]) > 4 * max(float(new[-1][0]), float(worn[-1][0]))
    assert re.search(rf"back end +{worn[-1][2]}:", output)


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
    output = run_demo(
        daemon_folder, write_table(tmp_path / "my data.csv", rows), "yield (t)"
    ).stdout
    assert len(LINE.findall(output)) == 3
    error, guess = re.search(r"whole run: (\S+), against (\S+) for", output).groups()
    assert float(error) < float(guess) / 3


def test_it_says_what_is_wrong_with_a_table(daemon_folder, tmp_path):
    table = write_table(tmp_path / "short.csv", [plant_values(i) for i in range(20)])
    assert 'it has "a","b","y"' in run_demo(daemon_folder, table, "z", status=1).stderr
    assert "fewer than 60" in run_demo(daemon_folder, table, "y", status=1).stderr
    table.write_text(table.read_text() + "1,2\n3,4,5\n")
    assert "line 22" in run_demo(daemon_folder, table, "y", status=1).stderr
