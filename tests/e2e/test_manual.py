"""The help, the man pages, completion and the manual, held to the real programs."""

import json
import re
import shlex
import time
from datetime import datetime

import pytest
from harness import BIN, ROOT, run, slow, write_table
from manual import (
    NOX_MODEL,
    READING,
    code_blocks,
    shell,
    turbine_truth,
    write_turbine,
)
from pumps import PUMP, raise_an_alarm

pytestmark = slow  # Nothing here is worth running again under each sanitizer.

PAGES = [*sorted((ROOT / "docs").rglob("*.md")), ROOT / "README.md"]
MAN_PAGES = [ROOT / "man/tanhctl.1", ROOT / "man/tanhd.8", BIN.parent / "tanhd.ini.5"]


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][-a-z0-9]*", text))


def examples_in(text):
    return re.findall(r"(?m)^ *((?:sudo (?:-u \w+ )?)?tanhctl .*)", text)


@pytest.fixture(scope="module")
def helps():
    """Each command's."""
    commands = re.findall(r"(?m)^  ([a-z]+)  ", run("tanhctl", "--help").stdout)
    assert len(commands) > 20
    return {command: run("tanhctl", command, "--help").stdout for command in commands}


def test_the_help_names_the_options_that_there_are_and_no_others(helps, tmp_path):
    sources = "".join(path.read_text() for path in (ROOT / "cli/commands").glob("*.[ch]"))
    names = re.findall(r'\{"([-\w]+)", \w+_argument|\(argc, argv, "([-\w]+)"', sources)
    explained = options_in(run("tanhctl", "--help").stdout + "".join(helps.values()))
    assert {"--" + "".join(name) for name in names} <= explained
    for command, text in helps.items():
        for option in options_in(text):
            # 1 is its value or an argument, and the unknown option stops the command from starting.
            result = run("tanhctl", "-s", tmp_path / "none", command, option, 1, "--end", status=2)
            assert f"unrecognized option '{option}'" not in result.stderr


def man_sections(page):
    """Each heading's first word, and the source below it."""
    parts = re.split(r"(?m)^\.S[HS] (\S+)", page.read_text().replace("\\-", "-"))
    return dict(zip(parts[1::2], (re.sub(r"\\f\w", " ", part) for part in parts[2::2])))


def test_the_man_pages_have_every_command_and_option(helps):
    sections = man_sections(ROOT / "man/tanhctl.1")
    assert {name for name in sections if name.islower()} == helps.keys()
    for command, text in helps.items():
        shared = re.findall(r"MODELS|TABLES", sections[command])
        documented = options_in("".join(sections[name] for name in (command, *shared)))
        assert documented == options_in(text) - {"--json"}, command
    for program, page in zip(("tanhctl", "tanhd"), MAN_PAGES):
        documented = options_in(man_sections(page)["OPTIONS"])
        assert documented == options_in(run(program, "--help").stdout)


def test_the_page_on_commands_has_every_command(helps):
    tables = (ROOT / "docs/commands.md").read_text().partition("\n### ")[0]
    listed = re.findall(r"(?m)^\| `([a-z]+)|, `([a-z]+) \[", tables)
    assert {"".join(name) for name in listed} == helps.keys()


@pytest.mark.parametrize(
    "section",
    ["daemon", "store", "training", "sysfs", "http"]
    + [f"{kind} a" for kind in ("channel", "model", "monitor", "mqtt", "modbus", "waveform")],
)
def test_the_man_page_of_the_configuration_has_every_key(tmp_path, section):
    (tmp_path / "tanhd.ini").write_text(f"[{section}]\n{'z' * 20} = 1\n")
    complaint = run("tanhd", "-c", tmp_path / "tanhd.ini", "--check", status=2).stderr
    page = (BIN.parent / "tanhd.ini.5").read_text()
    parts = page.split(f".SS \\&[{section.split()[0]}")[1:]
    part = "".join(each.split(".SS")[0] for each in parts)
    keys = complaint.strip().partition("; it has ")[2].split(", ")
    assert set(re.findall(r"(?m)^\\fB\\&(\w+) =", part)) == set(keys)


def test_the_man_pages_are_well_formed(tmp_path):
    assert not shell(f"mandoc -Tlint -Wwarning {shlex.join(map(str, MAN_PAGES))}", tmp_path)


def complete(line, folder):
    """What Tab offers at the end of the line; "FILES" if the shell is left to offer those."""
    words = re.split(r" |(?==)|(?<==)(?=.)", line)
    script = f"""
        set +e
        source {ROOT}/completion/{words[0]}
        compopt() {{ echo FILES; }}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _{words[0]} {shlex.join([words[0], words[-1], words[-2]])}
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    return set(shell(script, folder).splitlines()) - {""}


def test_completion_offers_every_command_and_option(helps, tmp_path):
    assert complete("tanhctl -s x --json ", tmp_path) == helps.keys()
    for command, text in helps.items():
        offered = complete(f"tanhctl {command} --", tmp_path)
        assert offered == options_in(text) | {"--json", "--help"}, command
    assert complete("tanhd -", tmp_path) == options_in(run("tanhd", "--help").stdout)


@pytest.mark.parametrize(
    "line, offered",
    [
        ("tanhctl re", {"rebaseline", "reload", "resume"}),
        ("tanhctl -s ", {"FILES"}),
        ("tanhctl fit -c my.ini n", {"nox", r"no\ \$\(touch\ x\)"}),
        ("tanhctl fit --set lags=3 --every 1h --start 0 --config my.ini nox", {"nox"}),
        ("tanhctl fit --config=my.ini nox", {"nox"}),
        ("tanhctl fit -c my.ini p", {"pump"}),
        ("tanhctl fit -c my.ini nox ", {"FILES"}),
        ("tanhctl import --dry-run ", {"FILES"}),
        ("tanhctl import --date-order ", {"dmy", "mdy"}),
        ("tanhctl import --time-unit s", {"s", "spreadsheet"}),
        ("tanhctl import --zone ", set()),
        ("tanhctl export nox -o ", {"FILES"}),
        ("tanhctl export nox ", set()),
        ("tanhd -c ", {"FILES"}),
    ],
)
def test_completion_knows_what_comes_next(tmp_path, line, offered):
    (tmp_path / "my.ini").write_text(
        "[model nox]\n;[model not]\n[Model no $(touch x) ]\n[monitor pump]\n"
    )
    assert complete(line, tmp_path) == offered
    assert not (tmp_path / "x").exists()


# In an order in which each finds what it needs.
ORDER = ["import", "write", "train", "export", "adopt", "offer", "rollback"]
NOT_RUN = {
    "cuda-fused": "needs a GPU",
    "tanhctl probe": "needs a device",
    "tanhctl capture": "is tested apart",
    "tanhctl watch": "never ends",
    "doctor": "is tested apart",
}


def test_every_command_has_examples_and_they_work(helps, start_daemon):
    state = "[channel state]\ncategories = idle, cleaning\n"
    state += "[model state]\ninputs = AT\ntarget = state\nstep = 15m\n"
    daemon = start_daemon(NOX_MODEL + state + PUMP)
    raise_an_alarm(daemon)
    folder, env = daemon.folder, {"TANHD_SOCKET": str(daemon.socket)}
    write_turbine(folder / "turbine.csv", 24 * 32)
    write_turbine(folder / "january.csv", 50)
    write_turbine(folder / "february.csv", 200, first=24 * 150)
    write_table(folder / "no_times.csv", [READING, READING])
    daemon.client.ok("write", values={**READING, "boiler.flow": 1})
    daemon.client.ok("pause")

    shell("gzip <january.csv >log.csv.gz", folder)
    shell("".join(code_blocks("commands.md", "sh", "tanhctl")), folder, env)
    for command in [*ORDER, *(name for name in helps if name not in ORDER)]:
        examples = examples_in(helps[command])
        assert examples, command
        for example in examples:
            if not any(part in example for part in NOT_RUN):
                shell(example, folder, env)
        if command == "write":
            daemon.client.ok("write", values=READING)
        if command == "train":
            daemon.client.ok("train", model="nox", force=True)


def test_the_guide_takes_a_newcomer_to_a_prediction(start_daemon):
    shipped = (ROOT / "config/tanhd.ini").read_text()
    daemon = start_daemon(shipped[shipped.index("[store]\n") :])
    write_turbine(daemon.folder / "history.csv", 24 * 32)
    heading = "A first prediction on your own data"
    script = "".join(code_blocks("install.md", "sh", heading))
    script = script.replace("/etc/tanhd/tanhd.ini", str(daemon.config))
    script = script.replace("step = 1h\n", "step = 1h\nsteps = 100\n")
    env = {"TANHD_SOCKET": str(daemon.socket)}
    value = re.findall(r"NOX\D+([\d.]+)", shell(script, daemon.folder, env))[-1]
    assert float(value) == pytest.approx(turbine_truth(READING), abs=0.5)
    assert daemon.is_packed()

    (daemon.folder / "shown.csv").write_text(code_blocks("install.md", "csv", heading)[0])
    assert json.loads(shell("tanhctl --json import shown.csv", daemon.folder, env))["ok"]


def anchors_of(page):
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", text)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page():
    dead, listed = [], set()
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                dead.append(f"{page.relative_to(ROOT)}: {link}")
            if page == ROOT / "README.md":
                listed.add(target)
    assert not dead
    assert listed >= set(PAGES) - {ROOT / "README.md"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_uses_only_real_commands_options_and_keys(helps, tmp_path, page):
    for line in examples_in("".join(code_blocks(page, "(?:sh|console)")).replace("$ ", "")):
        words = shlex.split(line.partition("tanhctl ")[2].partition(" | ")[0], comments=True)
        command = next(word for word in words if word in helps)
        assert options_in(" ".join(words)) <= options_in(helps[command]) | {"--json"}, line
    for block in code_blocks(page, "ini"):
        (tmp_path / "tanhd.ini").write_text(block)
        run("tanhd", "-c", tmp_path / "tanhd.ini", "--check")


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/**/*.ini")), ids=lambda path: path.name)
def test_a_configuration_that_ships_loads_without_a_warning(path):
    assert not run("tanhd", "-c", path, "--check").stderr


def test_common_slips_get_their_remedy(start_daemon, tmp_path):
    daemon = start_daemon(NOX_MODEL)
    assert "write -20m" in daemon.ctl("write", "--time", "20m", "a=1", status=2).stderr
    assert "tanhctl reload" in daemon.ctl("train", "new", status=1).stderr
    daemon.ctl("import", "--every", "1s", "--start", "-1h", write_table(tmp_path / "t", [READING]))
    first = daemon.client.ok("channels", channel="AT")["channels"][0]["first"]
    assert datetime.fromisoformat(first).timestamp() == pytest.approx(time.time() - 3600, abs=600)
