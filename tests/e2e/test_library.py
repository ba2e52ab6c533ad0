"""The installed libraries, and the socket, as a program of a user's meets them."""

import json
import re
import signal
import subprocess

import pytest
from harness import ROOT, wait_until
from manual import (
    NOX_MODEL,
    READING,
    code_blocks,
    install,
    shell,
    skip_if_sanitized,
    write_turbine,
)

LIBRARIES = {"tanhd": "engine", "tanhd-follow": "follow", "tanhd-fit": "fit"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    skip_if_sanitized()
    return install(tmp_path_factory.mktemp("prefix"))


@pytest.fixture
def turbine(start_daemon, tmp_path):
    daemon = start_daemon(NOX_MODEL)
    daemon.ctl("import", write_turbine(tmp_path / "turbine.csv", 100))
    daemon.wait_for_version("nox")
    return daemon


def predict_reading(daemon):
    reply = daemon.client.ok("predict", model="nox", rows=[list(READING.values())])
    return pytest.approx(reply["rows"][0]["NOX"]["value"], rel=1e-8)


def headers_of(library):
    return sorted((ROOT / LIBRARIES[library] / "include" / "tanhd").glob("*.h"))


def functions_of(library):
    code = re.sub(r"(?s)/\*.*?\*/", "", "".join(path.read_text() for path in headers_of(library)))
    return set(re.findall(r"\b(tanhd_\w+)\(", code))


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_library_has_a_soname_and_exports_only_what_its_headers_declare(installed, library):
    folder = installed["LD_LIBRARY_PATH"]
    assert f"soname: [lib{library}.so.0]" in shell(f"LC_ALL=C readelf -d lib{library}.so", folder)
    symbols = shell(f"nm -D --defined-only lib{library}.so.0", folder)
    assert {line.split()[-1] for line in symbols.splitlines()} == functions_of(library)


@pytest.mark.parametrize("library", LIBRARIES)
def test_cpp_can_include_each_header_alone_and_link_every_function(installed, tmp_path, library):
    includes = [f"#include <tanhd/{header.name}>\n" for header in headers_of(library)]
    for i, include in enumerate(includes):
        (tmp_path / f"{i}.cpp").write_text(include)
    uses = "".join(f"auto *use_{name} = {name};\n" for name in functions_of(library))
    (tmp_path / "main.cpp").write_text("".join(includes) + uses + "int main() {}\n")
    flags = f"-std=c++11 -Wall -Wextra -pedantic -Werror $(pkg-config --cflags --libs {library})"
    shell(f"c++ *.cpp {flags} && ./a.out", tmp_path, installed)


def build_and_run(heading, name, folder, env):
    (folder / name).write_text(code_blocks("library.md", "c", heading)[0])
    strict = 'cc() { command cc -Wall -Werror "$@"; }\n'
    return shell(strict + code_blocks("library.md", "sh", heading)[0], folder, env)


def test_the_manuals_example_builds_and_learns(installed, tmp_path):
    printed = build_and_run("Training and model files", "sine.c", tmp_path, installed)
    assert printed == "sin(0.5) is about 0.48\n"


def test_the_manuals_follower_predicts_as_the_daemon_does(installed, turbine, tmp_path):
    env = {**installed, "TANHD_SOCKET": str(turbine.socket)}
    printed = build_and_run("Following the daemon", "nox.c", tmp_path, env)
    assert float(printed) == predict_reading(turbine)


def test_the_manuals_table_is_fitted(installed, tmp_path):
    printed = build_and_run("Fitting a table", "table.c", tmp_path, installed)
    assert re.fullmatch(r"sin\(0.5\) is 0.48, give or take 0.0\d\d\n", printed)


def test_the_manuals_shell_uses_the_socket(turbine, tmp_path):
    turbine.client.ok("write", values=READING)
    [script] = code_blocks("library.md", "sh", "The socket from the shell")
    script = script.replace("/run/tanhd/tanhd.sock", str(turbine.socket))
    replies = shell(script, tmp_path, {"TANHD_SOCKET": str(turbine.socket)}).splitlines()
    values = [json.loads(reply)["outputs"]["NOX"]["value"] for reply in replies]
    assert values == [predict_reading(turbine)] * 2


def test_the_example_keeps_predicting_through_a_restart(installed, turbine, tmp_path):
    examples = installed["CMAKE_PREFIX_PATH"] + "/share/doc/tanhd/examples"
    shell(f"cmake -S {examples} -B . && cmake --build .", tmp_path, installed)
    features = [f"{name}={value}" for name, value in reversed(READING.items())]
    command = [tmp_path / "control_loop", "nox", "NOX", *features]
    env = {"TANHD_SOCKET": str(turbine.socket)}

    def await_report(version, problem=""):
        def report_if_met():
            report = re.fullmatch(r"version (\d+) predicts ([^;]+)(.*)\n", loop.stdout.readline())
            met = int(report[1]) == version and (problem in report[3] if problem else not report[3])
            return report if met else None

        return float(wait_until(report_if_met, f"version {version} {problem}")[2])

    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as loop:
        try:
            first = predict_reading(turbine)
            assert await_report(1) == first
            turbine.stop(signal.SIGKILL)
            assert await_report(1, "is tanhd running?") == first
            turbine.start().client.ok("pause")
            turbine.ctl("import", write_turbine(tmp_path / "more.csv", 50, first=100))
            turbine.client.ok("train", model="nox", force=True)
            second = await_report(2)
            assert second == predict_reading(turbine) and second != first
            turbine.client.ok("rollback", model="nox")
            assert await_report(1) == first
        finally:
            loop.terminate()
    assert loop.returncode == 0
