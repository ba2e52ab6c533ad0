"""The manual's code, an installation to try it on, and the turbine that its examples speak of."""

import os
import re
import subprocess

import pytest
from harness import BIN, DEADLINE_SECONDS, HOUR, ROOT, START, plant_values, write_table

NOX_MODEL = """
[model nox]
inputs = AT, AP, AH, TIT, TAT
target = NOX
step = 1h
retrain_every = 7d
steps = 50
members = 2
"""
READING = {"AT": 4.6, "AP": 1018, "AH": 83, "TIT": 1086, "TAT": 550}

# The tests' user owns the daemon, so it needs no other's rights.
SUDO = 'sudo() { if [[ $1 == -u ]]; then shift 2; fi; "$@"; }\n'


def turbine_truth(reading):
    return 80 - reading["AT"] + (reading["TIT"] - 1086) / 10


def write_turbine(path, hours, first=0):
    rows = []
    for i in range(first, first + hours):
        a, b = plant_values(i)["a"], plant_values(i)["b"]
        values = {"AT": 5 + 3 * a, "AP": 1015 + i % 7, "AH": 80 + i % 5, "TIT": 1070 + 30 * b}
        values.update(TAT=549 + i % 3, NOX=turbine_truth(values))
        rows.append({"time": START + i * HOUR, **values})
    return write_table(path, rows)


def code_blocks(page, language, heading=None):
    """Of a page under docs/, or of one of its sections."""
    text = (ROOT / "docs" / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(script, folder, env=None):
    """Runs bash with the programs on its path, and returns its output. Every command must work."""
    result = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", SUDO + script],
        cwd=folder,
        env={**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", **(env or {})},
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )
    assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
    return result.stdout


def install(prefix):
    """Installs the build that is being tested. Returns the variables that make tools find it."""
    command = ["cmake", "--install", BIN.parent, "--prefix", prefix]
    subprocess.run(command, check=True, capture_output=True)
    libraries = str(next(prefix.glob("lib*/**/libtanhd.so")).parent)
    return {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "MANPATH": f"{prefix}/share/man",
        "PKG_CONFIG_PATH": f"{libraries}/pkgconfig",
        "CMAKE_PREFIX_PATH": str(prefix),
        "LD_LIBRARY_PATH": libraries,
    }


def skip_if_sanitized():
    if re.search(rb"__[at]san_", (BIN.parent / "lib" / "libtanhd.so").read_bytes()):
        pytest.skip("a library with sanitizers needs a program with them")
