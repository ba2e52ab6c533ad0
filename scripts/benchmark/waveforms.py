"""What three axes at 25.6 kHz cost, from a pipe in real time: CPU, and bytes written to the disk.

Run it on a real disk. The bytes are all that the daemon writes after the first ten seconds.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from running import BUILD, Daemon, start_daemon

RATE = 25600
PERIOD = RATE // 8  # As arecord writes them.
WARM_UP = 10
AXES = ("ax", "ay", "az")
FEATURES = "rms, peak, crest, kurtosis, band(10-1000), envelope(2000-6000, 100-115)"
CONFIG = "[store]\npack_after = 0s\n" + "".join(
    f"[waveform {axis}]\nrate = {RATE}\nfeatures = {FEATURES}\n" for axis in AXES
)


def measure(folder: Path, seconds: int) -> None:
    noise = np.random.default_rng(0)
    command = [str(BUILD / "bin/tanhctl"), "-s", str(folder / "tanhd.sock"), "write"]
    command += ["--waveform", ",".join(AXES), "--format", "s16le", "-"]
    with (
        start_daemon(folder, CONFIG) as daemon,
        subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as writer,
    ):
        assert writer.stdin
        tanhctl = Daemon(folder, writer.pid, BUILD)
        began = time.monotonic()
        for period in range((WARM_UP + seconds) * RATE // PERIOD):
            if period == WARM_UP * RATE // PERIOD:
                before = daemon.cpu_seconds(), tanhctl.cpu_seconds(), daemon.bytes_written()
            time.sleep(max(0, began + (period + 1) * PERIOD / RATE - time.monotonic()))
            writer.stdin.write(noise.normal(0, 3000, (PERIOD, len(AXES))).astype("<i2").tobytes())
        of_daemon = (daemon.cpu_seconds() - before[0]) / seconds
        of_tanhctl = (tanhctl.cpu_seconds() - before[1]) / seconds
        daily = (daemon.bytes_written() - before[2]) * 86400 / seconds
        source = daemon.client.status()["sources"]["waveform ax"]
        print(f"{source['samples'] // 6} blocks of each axis, with {source['ignored']} holes")
        print(f"CPU: {of_daemon:.2%} of a core for tanhd, and {of_tanhctl:.2%} for tanhctl")
        print(f"Written: {daily / 1e6:.0f} MB a day. Memory: {daemon.megabytes('VmRSS'):.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--folder", type=Path, default=BUILD, help="where to put the store")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        measure(Path(temporary), arguments.seconds)
