"""What `tanhctl bench` reports. How fast anything is, is not tested."""

import json

import pytest
from harness import run, slow

UNFORCED = {"TANHD_BACKEND": ""}


def bench(*arguments):
    return json.loads(run("tanhctl", "--json", "bench", *arguments, env=UNFORCED).stdout)


def test_every_back_end_is_timed_or_has_its_reason():
    report = bench("--steps", 300, "sensor")
    named = [each["backend"] for each in report["results"] + report["passed_over"]]
    assert len(set(named)) == len(named) == 4
    losses = [result["loss"] for result in report["results"]]
    assert losses[0] < 0.01 and losses == pytest.approx([losses[0]] * len(losses), rel=0.1)
    assert all(each["reason"] for each in report["passed_over"])


@slow
def test_a_round_is_timed_on_each_device_or_has_its_reason():
    report = bench("round")
    gpu, cpu = report["rounds"]
    assert (gpu["device"], cpu["device"], report["results"]) == ("gpu", "cpu", [])
    assert gpu.get("backend", "").startswith("cuda") or "the GPU cannot train" in gpu["reason"]
    assert cpu["backend"].startswith("cpu") and cpu["memory"] > 10**6
    assert cpu["cold_seconds"] > 0 and cpu["warm_seconds"] > 0


def test_it_chooses_its_own_number_of_steps():
    (result,) = bench("--backend", "cpu-reference", "--seconds", 0.01, "sine")["results"]
    assert result["steps"] >= 1 and result["microseconds"] > 0
    assert (result["workload"], result["batch"]) == ("sine", 50)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sinus"], 'no workload "sinus"'),
        (["--backend", "gpu"], 'no back end "gpu"; expected cuda-fused'),
        (["--steps", "0"], "--steps"),
        (["--shared-memory", "lots"], "--shared-memory"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    assert message in run("tanhctl", "bench", *arguments, status=2).stderr
