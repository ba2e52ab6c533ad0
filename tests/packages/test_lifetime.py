"""The packages, from installing to purging, in a copy of a fresh system. Run by scripts/test-packages.

The tests are steps of one story, in order. That system has no init, so they start the daemon.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from manual import READING, SUDO, code_blocks, turbine_truth, write_turbine

APT = "DEBIAN_FRONTEND=noninteractive apt-get -y -qq --no-install-recommends"

# What the unit would do, and then wait for the socket.
START = """
    install -d -o tanhd -g tanhd /var/lib/tanhd /run/tanhd
    setpriv --reuid tanhd --regid tanhd --init-groups tanhd &
    timeout 60 sh -c 'until tanhctl status >/dev/null 2>&1; do sleep 0.1; done'
"""


@pytest.fixture(scope="module")
def root():
    fresh = Path(os.environ["TANHD_SYSTEM"])
    with tempfile.TemporaryDirectory(dir=fresh.parent) as folder:
        subprocess.run(["cp", "-a", f"{fresh}/.", folder], check=True)
        shutil.copy("/etc/hosts", f"{folder}/etc")
        for package in os.environ["TANHD_PACKAGES"].split(":"):
            shutil.copy(package, f"{folder}/tmp")
        yield Path(folder)


def inside(root, script):
    """Runs bash there, in namespaces that end all its mounts and processes when it ends."""
    enter = ["unshare", "--pid", "--fork", f"--root={root}", "--wd=/tmp", "--mount-proc"]
    result = subprocess.run(
        [*enter, "bash", "-e", "-c", SUDO + script],
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def predict(root):
    values = " ".join(f"{name}={value}" for name, value in READING.items())
    return inside(root, f"{START} tanhctl predict nox {values} --at 2020-01-01")


def test_installing_needs_no_cuda_and_sets_up_the_user_and_the_units(root):
    inside(root, f"{APT} update; {APT} install ./*.deb")
    assert not re.search("cuda|nvidia|cublas", inside(root, "dpkg-query -W"))
    assert set(inside(root, "id -Gn tanhd").split()) == {"tanhd", "video", "dialout"}
    assert "render" not in (root / "etc/group").read_text()
    assert inside(root, "systemctl is-enabled tanhd.service tanhd.socket") == "enabled\n" * 2
    assert not inside(root, "systemd-analyze verify --man=no tanhd.service tanhd.socket 2>&1")
    assert "deb-systemd-invoke" in (root / "var/lib/dpkg/info/tanhd.postinst").read_text()


def test_the_default_configuration_reads_this_machine(root):
    wait = "timeout 60 sh -c 'until tanhctl channels | grep board.load.cpu; do sleep 0.2; done'"
    assert "temperature" in inside(root, f"{START}{wait}; tanhctl status")


def test_the_guide_works_word_for_word(root):
    write_turbine(root / "tmp/history.csv", 24 * 32)
    guide = "".join(code_blocks("install.md", "sh", "A first prediction on your own data"))
    value = re.findall(r"NOX\D+([\d.]+)", inside(root, f"{START}{guide}"))[-1]
    assert float(value) == pytest.approx(turbine_truth(READING), abs=0.5)


def test_an_upgrade_keeps_the_configuration_and_the_model_and_joins_a_new_group(root):
    config, before = (root / "etc/tanhd/tanhd.ini").read_text(), predict(root)
    script = rf"""
        groupadd --system render
        for package in *.deb; do
            dpkg-deb --raw-extract "$package" "next-$package.d"
            sed -i -E 's/^Version: .*/&+1/; s/(libtanhd0 \(= [^)]+)/\1+1/' \
                "next-$package.d/DEBIAN/control"
            dpkg-deb --build -Znone "next-$package.d" "next-$package"
        done
        {APT} install ./next-*.deb >&2
        dpkg-query -W tanhd
    """
    assert inside(root, script).endswith("+1\n")
    assert "render" in inside(root, "id -Gn tanhd").split()
    assert (root / "etc/tanhd/tanhd.ini").read_text() == config and predict(root) == before


def test_removing_and_installing_again_keeps_both_too(root):
    before = predict(root)
    inside(root, f"{APT} remove libtanhd0")
    assert not (root / "usr/bin/tanhd").exists()
    inside(root, f"{APT} install ./next-*.deb")
    assert predict(root) == before


def test_purging_leaves_only_the_data(root):
    assert "Keeping the samples" in inside(root, f"{APT} purge tanhd libtanhd0 libtanhd-dev")
    assert inside(root, "find /etc /usr /var -name '*tanhd*' -prune") == "/var/lib/tanhd\n"
    assert (root / "var/lib/tanhd/tanhd.db").exists()
