"""The board's own sensors, on stand-in trees laid out as JetPack 5's and 6's are."""

import math
import os
import re
import subprocess
import time

import pytest
from harness import ROOT, bound_by_permissions, example, wait_until

RAILS = "sys/bus/i2c/devices/1-0040/hwmon/hwmon3"
COMMON = {
    "proc/stat": "cpu  100 0 0 900 0 0 0 0 0 0\ncpu0 1 2 3",
    f"{RAILS}/name": "ina3221",
    f"{RAILS}/in1_label": "VDD_IN",
    f"{RAILS}/in1_input": 5000,
    f"{RAILS}/curr1_input": 1250,
    f"{RAILS}/in2_label": "NC",
    f"{RAILS}/in2_input": 1,
    f"{RAILS}/curr2_input": 1,
    f"{RAILS}/in7_label": "sum of shunt voltages",
    f"{RAILS}/in7_input": 1,
    "sys/class/hwmon/hwmon0/name": "pwmfan",
    "sys/class/hwmon/hwmon0/pwm1": 51,
    "sys/class/hwmon/hwmon1/name": "pwm_tach",
    "sys/class/hwmon/hwmon1/rpm": 1800,
}
READINGS = {
    "board.thermal.cpu": 46.25,
    "board.thermal.gpu": 44.5,
    "board.power.vdd_in": 6.25,
    "board.fan.pwm": 20,
    "board.fan.rpm": 1800,
    "board.load.gpu": 37.5,
}


def zones(**temperatures):
    files = {}
    for i, (name, value) in enumerate(temperatures.items()):
        files[f"sys/class/thermal/thermal_zone{i}/type"] = name.replace("_", "-")
        files[f"sys/class/thermal/thermal_zone{i}/temp"] = value
    return files


JETPACK_5 = {
    **COMMON,
    **zones(CPU_therm=46250, GPU_therm=44500, PMIC_Die=100000),
    "sys/devices/gpu.0/load": 375,
}
JETPACK_6 = {
    **COMMON,
    **zones(gpu_thermal=44500, cpu_thermal=46250),
    "sys/devices/platform/bus@0/17000000.gpu/load": 375,
}


def lay_out(root, files):
    """Each file is replaced in one step, as a sensor's value is."""
    for name, value in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "draft").write_text(f"{value}\n")
        (root / "draft").replace(root / name)
    return f"[sysfs]\nevery = 50ms\nroot = {root}\n"


def wait_for_newest(daemon, wanted):
    def newest():
        return {channel: values[-1] for channel, values in daemon.values().items()}

    wait_until(lambda: newest() == pytest.approx(wanted), f"{wanted}")


@pytest.mark.parametrize("files", [JETPACK_5, JETPACK_6], ids=["JetPack 5", "JetPack 6"])
def test_both_jetpacks_give_the_same_channels_in_natural_units(start_daemon, tmp_path, files):
    config = lay_out(tmp_path, files)
    (tmp_path / "sys/class/hwmon/hwmon3").symlink_to(tmp_path / RAILS)
    daemon = start_daemon(config)
    wait_for_newest(daemon, READINGS)
    wait_until(lambda: len(daemon.values()["board.fan.rpm"]) > 2, "the first look at the CPU")
    lay_out(tmp_path, {"proc/stat": "cpu  120 0 10 960 10 0 0 0 0 0"})
    wait_for_newest(daemon, {**READINGS, "board.load.cpu": 30})
    assert all(when % 50_000_000 == 0 for _, when, _ in daemon.samples())


def test_rails_for_root_alone_are_a_warning_until_they_can_be_read(start_daemon, tmp_path):
    config = lay_out(tmp_path, JETPACK_5).replace("50ms", "5ms")
    files = list((tmp_path / RAILS).iterdir())
    for file in files:
        file.chmod(0)
    daemon = bound_by_permissions(lambda: start_daemon(config))
    [warning] = wait_until(lambda: daemon.source("sysfs")["warnings"], "a warning")
    assert "in1_label: Permission denied" in warning and "60-tanhd.rules" in warning
    assert warning in daemon.log() and warning in daemon.ctl("channels").stdout
    assert warning in str(daemon.client.ok("status")["problems"])
    for file in files:
        file.chmod(0o400)
    daemon.wait_for_source("sysfs", warnings=[])
    wait_until(lambda: 6.25 in daemon.values().get("board.power.vdd_in", []), "the rail")


def test_the_udev_rule_opens_the_files_that_are_read(tmp_path):
    lay_out(tmp_path, JETPACK_5)
    for file in (tmp_path / RAILS).iterdir():
        file.chmod(0o400)
    for command in re.findall(r'RUN\+="(.*)"', (ROOT / "systemd/60-tanhd.rules").read_text()):
        command = command.replace(" tanhd ", f" {os.getgid()} ")
        subprocess.run(command.replace("/sys%p", str(tmp_path / RAILS)), shell=True, check=True)
    closed = {f.name for f in (tmp_path / RAILS).iterdir() if f.stat().st_mode & 0o777 != 0o440}
    assert closed == {"name", "in7_label", "in7_input"}


def test_a_bad_zone_is_a_gap_in_its_own_channel_alone(start_daemon, tmp_path):
    config = lay_out(tmp_path, zones(cpu=46250, gpu=-256000, cv0=0, cv1=0))
    dead, hanging = (tmp_path / f"sys/class/thermal/thermal_zone{i}/temp" for i in (2, 3))
    dead.unlink()
    dead.mkdir()
    hanging.unlink()
    os.mkfifo(hanging)
    daemon = start_daemon(config + "read = thermal\n")
    daemon.wait_for_source("sysfs", detail="4 sensors found, of which 3 give no reading")
    values = daemon.values()
    assert len(values.pop("board.thermal.cpu")) > 1
    assert values == {f"board.thermal.{name}": [None] for name in ("gpu", "cv0", "cv1")}
    listed = daemon.ctl("channels").stdout
    assert "-256" in listed and "hangs" in listed

    lay_out(tmp_path, {"sys/class/thermal/thermal_zone1/temp": 40000})
    wait_until(lambda: daemon.values()["board.thermal.gpu"][-1] == 40, "the zone to wake")


def test_a_channel_reads_any_file(start_daemon, tmp_path):
    files = {
        "iio:device0/in_temp0_raw": 1200,
        "iio:device0/in_temp0_offset": -400,
        "iio:device0/in_temp_scale": 31.25,
        "hwmon7/temp1_input": 46250,
        "loadavg": "0.52 0.58 0.59 1/389 12345",
        "operstate": "up",
    }
    config = lay_out(tmp_path, files) + "read = none\n"
    paths = {
        "air": "iio:device0/in_temp0_raw",
        "chip": "hwmon*/temp1_input",
        "load": "loadavg",
        "text": "operstate",
        "absent": "nowhere",
        "link": "operstate\ncategories = up, down",
    }
    config += "".join(f"[channel {name}]\nfile = {tmp_path}/{p}\n" for name, p in paths.items())
    daemon = start_daemon(config)
    wanted = {"air": 25000, "chip": 46250, "load": 0.52, "text": None, "absent": None, "link": "up"}
    wait_for_newest(daemon, wanted)


def test_the_example_forecasts_the_boards_temperature(start_daemon, tmp_path):
    lay_out(tmp_path, JETPACK_6)
    config = example("board.ini").replace("every = 1s", f"every = 50ms\nroot = {tmp_path}")
    daemon = start_daemon(config + "steps = 300\n")
    now = time.time()
    past = [
        {
            "time": now - 10 * i,
            "values": {"board.load.cpu": 20, "board.thermal.cpu": 46.25 + math.sin(i / 30)},
        }
        for i in range(1, 400)
    ]
    daemon.client.ok("write", samples=past)
    daemon.wait_for_version("temperature")
    wait_until(lambda: daemon.values()["board.thermal.cpu"][-1] == 46.25, "a live reading")
    reply = daemon.client.ok("predict", model="temperature", inputs={"board.load.cpu": 20})
    assert reply["outputs"]["board.thermal.cpu"]["value"] == pytest.approx(46.05, abs=0.3)


def test_a_device_that_is_numbered_anew_is_found_again(start_daemon, tmp_path):
    daemon = start_daemon(lay_out(tmp_path, JETPACK_6).replace("50ms", "20ms"))
    wait_for_newest(daemon, READINGS)
    (tmp_path / RAILS).rename(tmp_path / RAILS.replace("hwmon3", "hwmon9"))
    lay_out(tmp_path, {RAILS.replace("hwmon3", "hwmon9/curr1_input"): 2000})
    wait_for_newest(daemon, {**READINGS, "board.power.vdd_in": 10})
