#!/usr/bin/env python3
"""Times tanhd, JAX and PyTorch on the same workloads in one run, and prints the ratios."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from chart import draw_ratios
from workload import Workload

HERE = Path(__file__).resolve().parent
PEERS = {"JAX": "peer_jax.py", "PyTorch": "peer_torch.py"}
MICROSECONDS = itemgetter("microseconds")
Report = dict[str, Any]


def run_json(command: list[str], environment: dict[str, str] | None = None) -> Report:
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command[:3])} failed: {done.stdout}")
    report: Report = json.loads(done.stdout)
    return report


def run_tanhd(options: argparse.Namespace) -> Report:
    vector = "cpu-neon" if os.uname().machine == "aarch64" else "cpu-avx2"
    backends = ["cuda-fused", "cuda-blas"] if options.device == "gpu" else [vector]
    flags = [f"--backend={name}" for name in backends]
    if options.shared_memory:
        flags.append(f"--shared-memory={options.shared_memory}")
    return run_json([options.tanhctl, "--json", "bench", *flags, *options.workloads])


def run_peer(script: str, device: str, workloads: list[Workload]) -> Report:
    """In a process of its own: the two frameworks disturb each other on one GPU."""
    environment = os.environ | {"JAX_PLATFORMS": "cuda" if device == "gpu" else "cpu"}
    described = json.dumps([asdict(workload) for workload in workloads])
    return run_json([sys.executable, str(HERE / script), device, described], environment)


def quickest(results: list[Report]) -> dict[Workload, Report]:
    best: dict[Workload, Report] = {}
    for result in results:
        fields = (
            result[key] for key in ("workload", "layers", "inputs", "batch", "rows", "members")
        )
        workload = Workload(*fields)
        if workload not in best or result["microseconds"] < best[workload]["microseconds"]:
            best[workload] = result
    return best


def cell(timing: Report) -> str:
    return f"{timing['microseconds']:,.2f} ({timing['loss']:.0e} at {timing['steps']:,})"


def print_table(ours: dict[Workload, Report], peers: Report, ratios: dict[str, float]) -> None:
    print("Microseconds a step (and the loss reached at so many steps)\n")
    print(f"| Workload | Back end | tanhd | {' | '.join(peers)} | Times the faster peer |")
    print("|---" * (4 + len(peers)) + "|")
    for workload, result in ours.items():
        timings = [result, *(peer[workload.name] for peer in peers.values())]
        cells = " | ".join(cell(timing) for timing in timings)
        print(f"| {workload.name} | {result['backend']} | {cells} | {ratios[workload.name]:.1f} |")
    described = {result["backend"]: result["details"] for result in reversed(ours.values())}
    described |= {name: next(iter(peer.values()))["details"] for name, peer in peers.items()}
    print("", *(f"{name}: {details}" for name, details in described.items()), sep="\n")


def print_share_of_peak(ours: dict[Workload, Report], reports: list[Report]) -> None:
    """Counts the three matrix products alone; the first layer needs only two of them."""
    peak = max(report["peak_gflops"] for report in reports)
    prediction = min(report["prediction_microseconds"] for report in reports)
    for workload, result in ours.items():
        if not workload.is_dense:
            continue
        weights = [a * b for a, b in zip(workload.widths, workload.widths[1:], strict=False)]
        flops = 2 * workload.batch * workload.members * (3 * sum(weights) - weights[0])
        share = flops / result["microseconds"] / 1e3 / peak
        print(f"{workload.name}: {share:.0%} of the core's {peak:.0f} GFLOP/s")
    print(f"One prediction of sensor, 8 members: {prediction:.2f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["gpu", "cpu"], help="cpu is one core")
    parser.add_argument("workloads", nargs="*", help="as for tanhctl bench; by default all")
    parser.add_argument("--tanhctl", default=str(HERE.parents[1] / "build/bin/tanhctl"))
    parser.add_argument("--shared-memory", help="as for tanhctl bench")
    parser.add_argument(
        "--rounds", type=int, default=1, help="take turns, and keep the best of each"
    )
    parser.add_argument("--chart", type=Path, help="write the ratios to this SVG file")
    options = parser.parse_intermixed_args()
    if options.device == "cpu":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    reports, peer_rounds = [], []
    for _ in range(options.rounds):
        reports.append(run_tanhd(options))
        ours = quickest([result for report in reports for result in report["results"]])
        peer_rounds.append(
            {name: run_peer(script, options.device, list(ours)) for name, script in PEERS.items()}
        )
    peers = {
        name: {
            each.name: min((turn[name][each.name] for turn in peer_rounds), key=MICROSECONDS)
            for each in ours
        }
        for name in PEERS
    }
    ratios = {
        each.name: min(peer[each.name]["microseconds"] for peer in peers.values())
        / result["microseconds"]
        for each, result in ours.items()
    }
    print_table(ours, peers, ratios)
    if options.device == "cpu":
        print_share_of_peak(ours, reports)
    if options.chart:
        hardware = next(iter(ours.values()))["details"].split(" (")[0]
        options.chart.write_text(draw_ratios(ratios, hardware))


if __name__ == "__main__":
    main()
