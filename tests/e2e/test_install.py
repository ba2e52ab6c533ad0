"""What `cmake --install` gives: the configuration, and systemd's files."""

import re
import subprocess

import pytest
from harness import BIN, example, slow
from manual import code_blocks, install, shell

pytestmark = slow  # Nothing here is worth running again under each sanitizer.


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    install(folder)
    return folder


def settings_of(unit):
    return re.findall(r"^(\w+)=(.*)", unit.read_text(), re.MULTILINE)


def test_the_programs_find_their_library_and_the_default_learns_from_the_board(prefix):
    assert "1 model" in shell("bin/tanhd -c etc/tanhd/tanhd.ini --check", prefix)
    assert re.search(rf"libtanhd.so.0 => {prefix}/", shell("ldd bin/tanhctl", prefix))
    assert (prefix / "etc/tanhd/tanhd.ini").read_text().endswith(example("board.ini"))


def test_sqlite3_reads_packed_samples_as_the_manual_says(prefix, start_daemon):
    daemon = start_daemon("[store]\npack_after = 0s\n")
    daemon.client.ok("write", time="2001-01-01T00:00:00Z", values={"NOX": 81.5, "AT": 4})
    [script] = code_blocks("storage.md", "sh", "Reading it yourself")
    script = script.replace("/var/lib/tanhd", str(daemon.state))
    [extension] = prefix.rglob("tanhd_sqlite.so")
    env = {"LD_LIBRARY_PATH": str(extension.parent)}
    assert shell(script, prefix, env) == "2001-01-01 00:00:00|81.5\n"


def test_installing_for_the_system_uses_etc_and_keeps_what_is_there(tmp_path):
    command = f"umask 077; DESTDIR={tmp_path} cmake --install {BIN.parent} --prefix /usr/local"
    config = tmp_path / "etc/tanhd/tanhd.ini"
    shell(command, tmp_path)
    assert config.stat().st_mode & 0o777 == 0o644
    config.write_text("; mine\n")
    shell(command, tmp_path)
    assert config.read_text() == "; mine\n"
    service = settings_of(tmp_path / "usr/local/lib/systemd/system/tanhd.service")
    assert ("ExecStart", "/usr/local/bin/tanhd -c /etc/tanhd/tanhd.ini") in service


def verify(folder, prefix):
    """What it complains of. Its exit status is 0 even for a key that it does not know."""
    command = ["systemd-analyze", "verify", folder / "tanhd.service", folder / "tanhd.socket"]
    env = {"PATH": "/usr/bin:/bin", "MANPATH": f"{prefix}/share/man"}
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    remarks = [line for line in (result.stdout + result.stderr).splitlines() if "tanhd" in line]
    return result.returncode, remarks


def test_systemd_finds_no_fault_in_the_units_though_it_would_a_misspelling(prefix, tmp_path):
    units = prefix / "lib/systemd/system"
    assert verify(units, prefix) == (0, [])
    for unit in units.iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("ProtectHome", "ProtectHomes"))
    assert "ProtectHomes" in verify(tmp_path, prefix)[1][0]


def test_the_service_is_hardened_and_says_why_not_further(prefix):
    if int(shell("systemd-analyze --version", prefix).split()[1]) < 250:
        pytest.skip("rating a unit that is not loaded takes systemd 250")
    unit = prefix / "lib/systemd/system/tanhd.service"
    rating = shell(f"LC_ALL=C.UTF-8 systemd-analyze security --offline=true {unit}", prefix)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", rating)[1]) <= 3.0
    lacking = set(re.findall(r"^✗ (\w+)=", rating, re.MULTILINE))
    left_out = set(re.findall(r"\w+", unit.read_text().partition("# Left out:")[2]))
    assert lacking and lacking <= left_out | dict(settings_of(unit)).keys()


def test_the_service_keeps_the_gpu_in_reach_and_outlives_its_trainer(prefix):
    service = dict(settings_of(prefix / "lib/systemd/system/tanhd.service"))
    harmful = {"PrivateDevices", "ProtectClock", "DeviceAllow", "DevicePolicy", "ProcSubset"}
    assert not service.keys() & {*harmful, "SupplementaryGroups", "MemoryMax", "MemoryHigh"}
    assert service["OOMPolicy"] == "continue" and "nvpmodel.service" in service["After"]


def test_the_socket_unit_listens_where_the_daemon_does_by_default(prefix):
    unit = settings_of(prefix / "lib/systemd/system/tanhd.socket")
    default = re.search(r"/\S+/(?=tanhd\.sock)", shell("bin/tanhctl --help", prefix))[0]
    paths = [value for key, value in unit if key == "ListenStream"]
    assert paths == [default + "tanhd.sock", default + "ingest.sock"]


def test_sysusers_would_make_the_user_and_the_group(prefix, tmp_path):
    (tmp_path / "etc").mkdir()
    conf = prefix / "lib/sysusers.d/tanhd.conf"
    shell(f"fakeroot systemd-sysusers --root={tmp_path} {conf}", tmp_path)
    assert re.match(r"tanhd:x:.*:/var/lib/tanhd:.*nologin", (tmp_path / "etc/passwd").read_text())
    assert re.findall(r"(?m)^\w+", (tmp_path / "etc/group").read_text()) == ["tanhd"]
