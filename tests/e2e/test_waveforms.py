"""Waveforms' features, held to SciPy, whichever way their samples come."""

import base64
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from harness import BIN, ROOT, START, example, run, slow, wait_until
from pumps import alarms, wait_for_alarms
from web import Site, words

scipy = pytest.importorskip("scipy", reason="needs SciPy")
wavfile = pytest.importorskip("scipy.io.wavfile")

SMALL = "[waveform ax]\nrate = 1000\nfeatures = rms\n"
AXES = "".join(
    f"[waveform {name}]\nrate = 8000\nblock = 500ms\nscale = 2\n"
    "features = rms, kurtosis, band(10-1000), envelope(1000-3000, 100-115)\n"
    for name in ("ax", "ay", "az")
)


def vibration(count, rate, seed=0):
    """An offset, a strong tone, noise, and ringing that comes in bursts."""
    t = np.arange(count) / rate
    ring = (1 + 0.5 * np.cos(2 * np.pi * 107 * t)) * np.sin(2 * np.pi * 0.16 * rate * t)
    noise = np.random.default_rng(seed).laplace(0, 0.02, count)
    return (0.2 + 0.3 * np.sin(2 * np.pi * 29.8 * t) + 0.05 * ring + noise).astype("<f4")


def within(frequencies, low, high, rate):
    return (frequencies >= low - 1e-9) & ((frequencies < high - 1e-9) | (high == rate / 2))


def band(x, rate, low, high):
    frequencies, density = scipy.signal.periodogram(x, rate, window="hann", detrend="constant")
    return np.sqrt(density[within(frequencies, low, high, rate)].sum() * rate / len(x))


def envelope(x, rate, low, high):
    kept = within(scipy.fft.rfftfreq(len(x), 1 / rate), low, high, rate)
    return np.abs(scipy.signal.hilbert(scipy.fft.irfft(scipy.fft.rfft(x) * kept, len(x))))


def send(daemon, seconds, samples, **fields):
    encoded = base64.b64encode(np.asarray(samples, "<f4").tobytes()).decode()
    return daemon.client.ok("write", time=START + seconds, waveforms={"ax": encoded}, **fields)


def levels(daemon, channel="ax.rms"):
    """By the seconds since START."""
    return {(at - START * 10**9) / 1e9: x for name, at, x in daemon.samples() if name == channel}


def square(seconds, level):
    return level * (-1.0) ** np.arange(round(seconds * 1000))


def pipe(daemon, names, kind, *more):
    command = [BIN / "tanhctl", "-s", daemon.socket, "write", "--waveform", names, "--format", kind]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*command, *map(str, more), "-"], bufsize=0, **pipes)


@pytest.mark.parametrize(
    "rate, block, length",
    [
        (25600, "1s", 25600),
        (44100, "300ms", 13230),
        (25601, "1s", 25601),  # A prime, as is the last.
        (3333.3, "1500ms", 5000),
        (262139, "1s", 262139),
    ],
)
def test_every_feature_is_scipys(start_daemon, rate, block, length):
    low, high = round(0.08 * rate), round(0.24 * rate)
    features = f"RMS, peak, crest, kurtosis, band(10 - 1000), band(0-{rate / 2}), bands(12),\n"
    features += f"  envelope({low}-{high},\n  100-115), envelope(0-{rate / 2}, 20-200)"
    config = f"[waveform ax]\nrate = {rate}\nblock = {block}\nscale = 9.81\nfeatures = {features}\n"
    daemon = start_daemon(config)
    samples = vibration(length, rate)
    assert send(daemon, 0, samples)["stored"] == 20
    x = 9.81 * (samples.astype(float) - samples.astype(float).mean())
    got = {name[3:]: values[0] for name, values in daemon.values().items()}
    wanted = {"rms": x.std(), "peak": abs(x).max(), "crest": abs(x).max() / x.std()}
    wanted["kurtosis"] = scipy.stats.kurtosis(x, fisher=False)
    assert {name: got[name] for name in wanted} == pytest.approx(wanted, rel=1e-6)
    edges = {name: [*map(float, name[5:].split("-"))] for name in got if name.startswith("band.")}
    for name, (first, last) in edges.items():
        assert got[name] == pytest.approx(band(x, rate, first, last), rel=1e-4), name
    run_of_bands = sorted(pair for pair in edges.values() if pair[0] not in (0, 10))
    assert [pair[1] for pair in run_of_bands] == [pair[0] for pair in run_of_bands[1:]] + [rate / 2]
    ratios = [last / first for first, last in run_of_bands]
    assert len(ratios) == 12 and max(ratios) / min(ratios) < 1.05
    impacts = band(envelope(x, rate, low, high), rate, 100, 115)
    assert got["envelope.100-115"] == pytest.approx(impacts, rel=2e-3)
    wide = band(envelope(x, rate, 0, rate / 2), rate, 20, 200)
    assert got["envelope.20-200"] == pytest.approx(wide, rel=5e-3)
    assert list(levels(daemon)) == [pytest.approx(length / rate, abs=1e-9)]


def test_a_dead_sensor_has_no_level_and_no_shape(start_daemon):
    daemon = start_daemon("[waveform ax]\nrate = 100\nfeatures = rms, crest, kurtosis, band(1-9)\n")
    daemon.client.ok("write", waveforms={"ax": [0.1] * 100}, values={"speed": 0})
    wanted = {"ax.rms": [0], "ax.band.1-9": [0], "ax.crest": [None], "ax.kurtosis": [None]}
    assert daemon.values() == {**wanted, "speed": [0]}


@pytest.mark.parametrize(
    "parcels, wanted",
    [
        ([(0, 0.3), (0.3, 0.001), (0.301, 1.699)], {1: 1, 2: 1}),
        ([(0, 1.5), (1.501, 1.499)], {1: 1, 2: None, 3: 1}),
        ([(0, 1.5), (1.4, 1.6)], {1: 1, 2: None, 3: 1}),
        ([(0, 1.5), (60.25, 1)], {1: 1, 2: None, 61.25: 1}),
        ([(0, 1), (60, 1)], {1: 1, 2: None, 61: 1}),
        ([(0, 1), (1, 1), (1, 1), (2, 1)], {1: 1, 2: 1, 3: 1}),
        ([(60, 0.5), (0, 1)], {1: 1, 61: None}),
    ],
    ids=[
        "parcels",
        "one sample lost",
        "overlap",
        "long hole",
        "bursts",
        "sent again",
        "going back",
    ],
)
def test_a_block_with_a_hole_is_a_gap(start_daemon, parcels, wanted):
    daemon = start_daemon(SMALL)
    for start, seconds in parcels:
        first = round(start * 1000)
        send(daemon, start, (-1.0) ** np.arange(first, first + round(seconds * 1000)))
    assert levels(daemon) == wanted


def test_a_sample_that_is_no_number_spoils_its_block_alone(start_daemon):
    daemon = start_daemon(SMALL)
    samples = square(3, 2).tolist()
    samples[1500] = None
    daemon.client.ok("write", time=START, waveforms={"AX": samples})
    send(daemon, 3, [np.inf] * 1000)
    assert levels(daemon) == {1: 2, 2: None, 3: 2, 4: None}
    assert "not a number" in daemon.source("waveform ax")["last_ignored"]["message"]


def test_unsteady_times_are_a_problem_unless_the_sender_says_that_they_continue(start_daemon):
    daemon = start_daemon(SMALL)
    for i in range(12):
        send(daemon, i / 4 + 0.003 * (i % 2), square(0.25, 1))
    assert set(levels(daemon).values()) == {None}
    assert "no block is whole" in daemon.client.ok("status")["problems"][0]["message"]
    for i in range(12):
        send(daemon, 100 + i / 4 + 0.003 * (i % 2), square(0.25, 1), continues=True)
    assert [levels(daemon)[at + 0.003] for at in (101, 102, 103)] == [1, 1, 1]
    assert not daemon.source("waveform ax")["warnings"]


def test_samples_do_not_continue_those_of_an_earlier_connection(start_daemon):
    daemon = start_daemon(SMALL)
    for at in (START + 100 * i + later for i in range(8) for later in (0, 1.3)):
        with daemon.python() as client:
            client.write_waveforms({"ax": square(0.5, 1)}, at, continues=True)
        daemon.client.ok("status")  # The daemon has freed that connection by now.
    assert set(levels(daemon).values()) == {None}


@pytest.mark.parametrize(
    "fields, words",
    [
        ({"waveforms": {"ax": [1] * 1000, "ay": [1]}}, 'did you mean "ax"'),
        ({"waveforms": {"ax": [1] * 1000, "AX": [1]}}, "named twice"),
        ({"waveforms": {"ax": [1] * 1000 + ["a"]}}, "sample 1000 is neither"),
        ({"waveforms": {"ax": "not base64!"}}, "in base64"),
        ({"waveforms": {"ax": [1] * 1000}, "rate": 500}, "has rate = 1000, not 500"),
        ({"waveforms": {"ax": [1] * 1000}, "time": "+1h"}, "ahead of the clock"),
        ({"waveforms": {}}, "must name"),
        ({"values": {"a": 1}, "buffered": True}, 'only "waveforms"'),
    ],
)
def test_a_bad_write_is_refused_whole(start_daemon, fields, words):
    daemon = start_daemon(SMALL)
    assert words in daemon.client.refused("bad_request", "write", **fields)
    assert not daemon.samples()


@pytest.mark.parametrize(
    "keys, words",
    [
        ("block = 1s", "it needs a rate"),
        ("rate = 10", "a block has 10 samples"),
        ("rate = 1000\nfeatures = skew", "expected rms, peak"),
        ("rate = 1000\nfeatures = band(10-1000)", "nothing above 500 Hz"),
        ("rate = 1000\nfeatures = band(100-10)", "lower frequency comes first"),
        ("rate = 1000\nfeatures = band(10.2-10.8)", "a line only every 1 Hz"),
        ("rate = 1000\nfeatures = envelope(10-15, 200-400)", "the resonance comes first"),
        ("rate = 1000\nfeatures = envelope(100-200, 5-9), envelope(200-400, 5-9)", "already"),
        ("rate = 100\nfeatures = bands(100)", "too few lines"),
    ],
)
def test_a_mistake_in_the_section_is_named(tmp_path, keys, words):
    (tmp_path / "tanhd.ini").write_text(f"[waveform ax]\n{keys}\n")
    assert words in run("tanhd", "-c", tmp_path / "tanhd.ini", "--check", status=2).stderr


@pytest.mark.parametrize(
    "kind, dtype, full", [("s16le", "<i2", 2**15), ("s32le", "<i4", 2**31), ("f32le", "<f4", 1)]
)
def test_a_pipe_and_a_wav_file_give_the_same(start_daemon, tmp_path, kind, dtype, full):
    axes = np.stack([vibration(24100, 8000, seed) / (seed + 1) for seed in range(3)], axis=1)
    raw = (axes.astype(float) * full).astype(dtype)
    piped, imported = start_daemon(AXES), start_daemon(AXES)
    writer = pipe(piped, "ax,ay,az", kind, "--time", START)
    assert writer.communicate(raw.tobytes())[0] == b"Sent 24100 samples of each waveform.\n"
    assert piped.values()["az.rms"][0] == pytest.approx(2 * axes[:4000, 2].std(), rel=1e-3)
    wavfile.write(tmp_path / "a.wav", 8000, raw[:16000])
    wavfile.write(tmp_path / "b.wav", 8000, raw[16000:])
    said = imported.ctl("import", "--start", "2001-01-01", tmp_path / "a.wav", tmp_path / "b.wav")
    assert "the last 100 samples fill no block" in said.stderr
    assert imported.samples() == piped.samples() and len(piped.samples()) == 3 * 4 * 6


def test_fit_and_backtest_see_in_a_wav_file_what_the_daemon_stores(start_daemon):
    model = "[model m]\ninputs = ax.rms, ax.envelope.100-115\ntarget = ax.band.10-1000\n"
    daemon = start_daemon(AXES + model + "step = 1s\nsteps = 20\nmembers = 1\n")
    daemon.client.ok("pause")
    samples = vibration(8000 * 60, 8000) * np.linspace(1, 2, 8000 * 60, dtype="<f4")
    send(daemon, 0, samples)
    wavfile.write(daemon.folder / "ax.wav", 8000, samples)
    (daemon.folder / "live.csv").write_text(daemon.ctl("dump").stdout)

    def results(file):
        common = ["-c", daemon.config, "m", daemon.folder / file]
        daemon.ctl("backtest", *common, "--warm-up", "40s", "-o", daemon.folder / "out.csv")
        daemon.ctl("fit", *common, "-o", daemon.folder / "m.onnx")
        return daemon.ctl("rows", *common).stdout, (daemon.folder / "out.csv").read_text()

    from_wav = results("ax.wav")
    assert from_wav == results("live.csv") and from_wav[0].count("\n") > 60


def test_a_wav_file_that_does_not_suit_is_refused_with_the_cause(start_daemon, tmp_path):
    daemon = start_daemon(AXES)
    path = tmp_path / "x.wav"

    def refusal(rate, shape, *options):
        wavfile.write(path, rate, np.zeros(shape, "<i2"))
        return daemon.ctl("import", *options, path, status=1).stderr

    assert "--waveform ax" in refusal(8000, 8000)
    assert "has 2 channels, but --waveform names 1" in refusal(8000, (9, 2), "--waveform", "ax")
    assert "44100 samples a second" in refusal(44100, (44100, 3))
    assert "less than a block" in refusal(8000, (100, 3))
    assert "longer than --every" in refusal(8000, (16000, 3), "--every", "1s")
    writer = pipe(daemon, "ax,ay,az", "s16le")
    assert b"give arecord -t raw" in writer.communicate(path.read_bytes()[:4000])[1]
    path.write_bytes(path.read_bytes()[:20])
    assert "x.wav: " in daemon.ctl("import", path, status=1).stderr
    assert not daemon.samples()


def test_recordings_may_be_some_time_apart(start_daemon, tmp_path):
    daemon = start_daemon(SMALL)
    for level in (1, 2):
        wavfile.write(tmp_path / f"{level}.wav", 1000, square(1, level).astype("<f4"))
    daemon.ctl("import", "--every", "10m", tmp_path / "1.wav", tmp_path / "2.wav")
    assert levels(daemon) == {1: 1, 601: 2}


def test_a_live_pipe_outlasts_a_stall_and_a_restart_with_gaps_and_right_times(start_daemon):
    daemon = start_daemon(SMALL + "block = 200ms\n")
    writer = pipe(daemon, "ax", "f32le")
    spans = {}

    def measure(level):
        """As a sensor would, until some blocks of this level have been stored."""
        began, sent = time.time(), 0

        def feed():
            nonlocal sent
            due = int((time.time() - began) * 500)
            writer.stdin.write(struct.pack("<ff", level, -level) * (due - sent))
            sent = due
            return daemon.values().get("ax.rms", []).count(level) >= 3

        wait_until(feed, f"blocks of level {level}")
        spans[level] = (began, began + sent / 500)

    measure(1)
    time.sleep(0.7)  # The stall itself.
    measure(2)
    daemon.restart()
    measure(3)
    said = writer.communicate()[1].decode()
    assert writer.returncode == 0 and "are a gap" in said and "taking samples again" in said
    found = levels(daemon)
    assert None in found.values()
    for at, level in found.items():
        if level is not None and at + START < spans[2][1]:
            assert spans[level][0] < at + START < spans[level][1] + 0.25
    assert spans[3][0] < max(found) + START < time.time()


def test_libraries_are_loaded_only_when_needed(start_daemon):
    daemon = start_daemon(SMALL)
    maps = Path(f"/proc/{daemon.process.pid}/maps")
    assert "kissfft" not in maps.read_text()
    send(daemon, 0, square(1, 1))
    assert "kissfft" in maps.read_text() and "sndfile" not in maps.read_text()
    assert "sndfile" not in daemon.ctl("status", env={"LD_DEBUG": "files"}).stderr


WATCHED = """
[waveform ax]
rate = 1000
features = rms, band(10-100)
alarm_blocks = 4
alarm_size = 70kB
[waveform unwatched]
rate = 1000
[monitor pump]
channels = ax.*
step = 1s
retrain_every = never
"""


@pytest.mark.filterwarnings("ignore:Chunk")
def test_raw_blocks_around_alarms_are_kept_within_their_bound(start_daemon):
    daemon = start_daemon(WATCHED)
    noise = np.random.default_rng(0).normal(0, 1, 1000 * 600).astype("<f4")
    faults = (400, 460, 520)
    for start in faults:
        noise[1000 * start : 1000 * (start + 10)] *= 3
    daemon.client.ok("write", time=START, waveforms={"unwatched": [0] * 1000})
    send(daemon, 0, noise[:400_000])
    daemon.wait_for_version("pump")
    for count, start in enumerate(faults, 1):
        send(daemon, start, noise[1000 * start : 1000 * (start + 6)])
        wait_for_alarms(daemon, count)
        send(daemon, start + 6, noise[1000 * (start + 6) : 1000 * (start + 60)])
        wait_for_alarms(daemon, count, is_open=False)
    daemon.restart(signal.SIGKILL)

    path = daemon.folder / "alarm.wav"
    daemon.ctl("capture", "ax", "--alarm", 2, "-o", path)
    rate, saved = wavfile.read(path)
    assert rate == 1000 and np.array_equal(saved, noise[462_000:470_000])
    files = list((daemon.state / "waveforms").glob("*/alarm-*"))
    assert len(files) == 2 and sum(file.stat().st_size for file in files) <= 70_000
    for name, alarm in (("ax", 1), ("unwatched", 2)):
        refusal = daemon.ctl("capture", name, "--alarm", alarm, "-o", path, status=1).stderr
        assert f"no raw samples of alarm {alarm}" in refusal
    assert "no alarm 9" in daemon.client.refused("bad_request", "capture", waveform="ax", alarm=9)
    assert "no whole block" in daemon.client.refused("bad_request", "capture", waveform="ax")

    other = start_daemon(WATCHED)
    other.ctl("import", "--waveform", "ax", path)
    assert levels(other) == {at: levels(daemon)[at] for at in range(463, 471)}


def test_a_capture_has_no_hole_and_a_folder_that_fails_is_a_problem(start_daemon):
    daemon = start_daemon(WATCHED)
    noise = np.random.default_rng(0).normal(0, 1, 1000 * 400)
    (daemon.state / "waveforms").touch()
    send(daemon, 0, noise)
    daemon.wait_for_version("pump")
    send(daemon, 400, 3 * noise[:6000])
    warnings = wait_until(lambda: daemon.source("waveform ax")["warnings"], "a warning")
    assert "Not a directory" in warnings[0]
    send(daemon, 500, noise[:2000])
    reply = daemon.client.ok("capture", waveform="ax")
    assert (reply["count"], reply["time"]) == (2000, "2001-01-01T00:08:20Z")


def heights(page, plot, line):
    """Of a line in the nth spectrum, in thousandths of the plot."""
    figure = re.findall(r"aria-label='The present spectrum.*?</figure>", page, re.DOTALL)[plot]
    points = re.search(rf"class='line {line}' d='M([^']*)'", figure)[1]
    return np.array([1000 - int(point.split(",")[1]) for point in points.split()])


@slow
def test_the_example_blames_the_envelope_for_a_fault_that_the_level_hides(start_daemon):
    config = example("bearing.ini")
    site = Site(start_daemon, config)
    daemon = site.daemon
    script = "\n".join(re.findall(r"(?m)^;   (.*)", config))
    script = script.replace("simulate", "./simulate")
    script = script.replace("tanhctl", f"{BIN}/tanhctl -s {daemon.socket}")
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=ROOT / "examples", check=True)

    wait_for_alarms(daemon, 1)
    assert alarms(daemon)[0]["channels"][0]["name"] == "ax.envelope.100-115"
    rms = np.array([value for value in daemon.values()["ax.rms"] if value])
    healthy, faulty = rms[:330], rms[330:]
    assert len(faulty) == 30 and abs(faulty.mean() - healthy.mean()) < healthy.std() / 2
    assert daemon.ctl_json("capture", "ax", "--alarm", 1, "-o", daemon.folder / "a.wav")["count"]

    def check_page():
        page = site.get("/?model=bearing")
        rise = heights(page, 1, "model") - heights(page, 1, "baseline")
        assert "Envelope of 2000 to 6000 Hz" in words(page)
        assert abs(rise.argmax() - len(rise) / 2) < 3 and rise.max() > 300
        return words(page)

    learned = re.search(r"learned from \S+", check_page())[0]
    daemon.restart()
    command = [ROOT / "examples/simulate", "worn-bearing", "3"]
    pipe(daemon, "ax", "s16le", "--time", "-1m").communicate(subprocess.check_output(command))
    assert learned in check_page()
    daemon.client.ok("rebaseline", model="bearing")
    wait_until(lambda: "learned from" not in words(site.get("/")), "the usual one to be forgotten")


def test_integers_that_are_sent_as_floats_point_to_the_format(start_daemon):
    daemon = start_daemon(example("bearing.ini"))
    samples = subprocess.check_output([ROOT / "examples/simulate", "bearing", "2"])
    _, remarks = pipe(daemon, "ax", "f32le", "--time", "-1m").communicate(samples)
    assert remarks.decode().count("are not numbers, so their blocks are gaps; check --format") == 1
