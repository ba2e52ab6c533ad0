#!/usr/bin/env python3
"""Estimates the speed of cpu-neon's inner loops with llvm-mca, without an Arm processor.

It cross-compiles the kernels, finds each one's inner loop, and has llvm-mca simulate that. The
simulation has every load hit the first-level cache and every branch foreseen. Needs Debian's
gcc-aarch64-linux-gnu and llvm-19.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ENGINE = Path(__file__).resolve().parents[2] / "engine"
TURNS = 200


class Kernel(NamedTuple):
    title: str
    file: str
    function: str
    marker: str  # The instruction that does the counted work, on four floats.


KERNELS = [
    Kernel("Forward product", "product.c", "started_2", "fmla"),
    Kernel("Product for the deltas", "product.c", "plain_2", "fmla"),
    Kernel("Product for the weights' gradient", "product.c", "transposed_2", "fmla"),
    Kernel("The same, in the first layer", "product.c", "picked_2", "fmla"),
    Kernel("Forward product, up to 8 units", "product.c", "started_1", "fmla"),
    Kernel("tanh", "activation.c", "activate_rows", "fdiv"),
    Kernel("Adam", "adam.c", "update_range", "fdiv"),
]


def output_of(command: list[str], text: str | None = None) -> str:
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        sys.exit(f"{command[0]} is not installed")
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr}")
    return done.stdout


def inner_loops(assembly: str, function: str) -> Iterator[list[str]]:
    """The stretches from a label to a branch back to it, with no label between."""
    body = re.search(rf"^{function}[.\w]*:.*?^\t\.size", assembly, re.MULTILINE | re.DOTALL)
    if not body:
        sys.exit(f"there is no function {function}")
    label = ""
    loop: list[str] = []
    for line in body[0].splitlines():
        if line.endswith(":"):
            label, loop = line[:-1], []
        elif not line.startswith("\t."):
            loop.append(line.strip())
            if line.split()[-1] == label:
                yield [f"{label}:", *loop]


def count(loop: list[str], pattern: str) -> int:
    return sum(bool(re.match(pattern, line)) for line in loop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cc", default="aarch64-linux-gnu-gcc")
    parser.add_argument("--mca", default="llvm-mca-19")
    # LLVM 19 knows the name cortex-a78, but gives it the timings of a Cortex-A57.
    parser.add_argument("--cpu", default="neoverse-n1")
    options = parser.parse_args()

    compile_file = [
        options.cc,
        "-std=c11",
        "-O2",
        "-S",
        "-o-",
        f"-I{ENGINE}",
        f"-I{ENGINE}/include",
    ]
    files = {kernel.file for kernel in KERNELS}
    assembly = {file: output_of([*compile_file, str(ENGINE / "cpu" / file)]) for file in files}
    simulate = [options.mca, "-mtriple=aarch64", f"-mcpu={options.cpu}", f"-iterations={TURNS}"]
    print("| Inner loop | Floats a turn | Cycles a turn | Floats a cycle | Spills |")
    print("|---" * 5 + "|")
    for kernel in KERNELS:
        # The loop that does the most; of those, the shortest, which tells tanh from the sigmoid.
        loops = inner_loops(assembly[kernel.file], kernel.function)
        _, _, loop = min((-count(each, kernel.marker), len(each), each) for each in loops)
        report = output_of(simulate, "\n".join(loop))
        cycles = int(report.split("Total Cycles:")[1].split()[0]) / TURNS
        floats = 4 * count(loop, kernel.marker)
        spills = count(loop, r"(ld|st)\w+\s+[qds]\d.*\[sp")
        print(f"| {kernel.title} | {floats} | {cycles:.1f} | {floats / cycles:.2f} | {spills} |")


if __name__ == "__main__":
    main()
