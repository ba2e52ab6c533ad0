#!/usr/bin/env python3
"""Prints the vibration of a simulated motor, as little-endian floats. It needs NumPy.

The motor has a shaft tone with harmonics, and noise, which both follow its load a little. With
--fault, each ball that rolls over a pit in the bearing's outer race makes the housing ring. That
adds under 0.5% to the overall level, which is less than the load moves it.
"""

import argparse
import sys

import numpy as np

RATE = 25600
SHAFT = 29.8  # Hertz, like the next two.
IMPACTS = 107.0
RINGING = 4000.0
RING_SECONDS = 0.0008
IMPACT_SIZE = 0.3


def vibration(second: int, has_fault: bool, noise: np.random.Generator) -> np.ndarray:
    time = second + np.arange(RATE) / RATE
    tones = sum(np.sin(2 * np.pi * n * SHAFT * time + n) / n for n in (1, 2, 3))
    signal = noise.normal(1, 0.01) * tones + noise.normal(0, 0.15, RATE)
    if has_fault:
        since_impact = time % (1 / IMPACTS)
        ring = np.exp(-since_impact / RING_SECONDS) * np.sin(2 * np.pi * RINGING * since_impact)
        signal += IMPACT_SIZE * ring
    return signal.astype("<f4")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int)
    parser.add_argument("--fault", action="store_true", help="damage the bearing")
    arguments = parser.parse_args()
    noise = np.random.default_rng(int(arguments.fault))
    for second in range(arguments.seconds):
        sys.stdout.buffer.write(vibration(second, arguments.fault, noise).tobytes())


if __name__ == "__main__":
    main()
