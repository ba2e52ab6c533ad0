"""The daemon on a GPU stack that fails, played by the stand-in libraries of tests/standin."""

import grp
import json
import os

import pytest
from harness import (
    BIN,
    QUICK_MODEL,
    SKIPS_SLOW,
    bound_by_permissions,
    plant_rows,
    plant_truth,
    run,
    slow,
    wait_until,
)

STANDINS = BIN.parent / "standin"
CPU = "cpu-"

pytestmark = pytest.mark.skipif(
    not STANDINS.exists(), reason="the stand-ins are built only where CUDA's headers are"
)


class Stack:
    """A folder with the only CUDA libraries that a program will find, and their faults."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "LD_AUDIT": str(STANDINS / "only.so"),
            "STANDIN_FOLDER": str(folder),
            "STANDIN_FAULTS": str(folder / "faults"),
            "TANHD_DEVICES": str(folder),
            "TANHD_BACKEND": "",
            "TANHD_HANG_SECONDS": "2",
            "XDG_CACHE_HOME": str(folder),
        }
        for library in STANDINS.glob("lib*"):
            (folder / library.name).symlink_to(library)

    def break_with(self, *words):
        """Each is a fault of the stand-ins, or a library to take away."""
        for word in words:
            if word == "incomplete-lt":
                (self.folder / "libcublasLt-incomplete.so.12").replace(
                    self.folder / "libcublasLt.so.12"
                )
            elif word.startswith("lib"):
                (self.folder / word).unlink()
        (self.folder / "faults").write_text(" ".join(words))

    def mend(self):
        self.break_with()


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path)


def first_round(start_daemon, stack, config=QUICK_MODEL):
    daemon = start_daemon(config, stack.env)
    daemon.client.ok("write", samples=plant_rows(200))
    daemon.wait_for_version("y")
    return daemon


def assert_predicts_well(daemon):
    reply = daemon.client.ok("predict", model="y", inputs={"a": 1, "b": 0.5})
    assert reply["outputs"]["y"]["value"] == pytest.approx(plant_truth(1, 0.5), abs=0.4)


def reasons(status):
    return {each["backend"]: each["reason"] for each in status["passed_over"]}


def test_a_sound_stack_trains_fused_and_needs_no_blas(start_daemon, stack):
    stack.break_with("libcublas.so.12", "libcublasLt.so.12")
    daemon = first_round(start_daemon, stack)
    status = daemon.model("y")
    assert (status["backend"], status["passed_over"]) == ("cuda-fused", [])
    assert_predicts_well(daemon)


FAILURES = [
    (["libcuda.so.1"], CPU, "no NVIDIA driver", "install it"),
    (["no-device"], CPU, "finds no GPU", "CUDA_VISIBLE_DEVICES"),
    (["libnvrtc.so.12"], CPU, "no NVRTC", "install the cuda-nvrtc-12-6 package"),
    (["old-driver"], CPU, "(for CUDA 11.4) is older than the toolkit", "cuda-nvrtc-11-4"),
    (["no-kernel-image"], CPU, "no kernel image", "from one release"),
    (["unknown-gpu"], CPU, "NVRTC 12.6 does not know this GPU (sm_87)", "install the cuda-nvrtc"),
    (["compile-error"], CPU, "(tanhd.cu(1): error: made up for a test)", "install the cuda-nvrtc"),
    (["out-of-memory"], CPU, "out of memory", "lower window"),
    (["sticky-error"], CPU, "CUDA_ERROR_ILLEGAL_ADDRESS", "dmesg"),
    (["crash"], "cuda-blas", "while training on this back end", "dmesg"),
    (["hang"], "cuda-blas", "hung for 2s", "dmesg"),
    (["wrong-numbers"], "cuda-blas", "wrong numbers", "reinstall"),
    (["wrong-numbers", "libcublasLt.so.12", "libcublas.so.12"], CPU, "wrong numbers", "reinstall"),
]
FAILURE_NAMES = ["+".join(faults) for faults, *_ in FAILURES]


@pytest.mark.parametrize(("faults", "backend", "cause", "remedy"), FAILURES, ids=FAILURE_NAMES)
def test_the_next_back_end_finishes_the_round(start_daemon, stack, faults, backend, cause, remedy):
    if backend == "cuda-blas" and SKIPS_SLOW:
        pytest.skip("TANHD_SKIP_SLOW is set")
    stack.break_with(*faults)
    daemon = first_round(start_daemon, stack)
    status = daemon.model("y")
    assert status["backend"].startswith(backend)
    reason = reasons(status)["cuda-fused"]
    assert cause in reason and remedy in reason
    assert reason in daemon.log() and reason in daemon.ctl("status").stdout
    assert daemon.client.ok("status")["training"]["gpu_retry_at"]
    assert_predicts_well(daemon)


@pytest.mark.parametrize("fault", ["libcuda.so.1", "out-of-memory", "sticky-error"])
def test_with_device_gpu_the_round_fails_instead(start_daemon, stack, fault):
    stack.break_with(fault)
    daemon = start_daemon("[training]\ndevice = gpu\n" + QUICK_MODEL, stack.env)
    daemon.client.ok("write", samples=plant_rows(200))
    message = daemon.client.refused("training", "train", model="y")
    cause = next(cause for faults, _, cause, _ in FAILURES if faults == [fault])
    assert "device = gpu" in message and cause in message
    daemon.client.refused("not_trained", "predict", model="y", inputs={"a": 1, "b": 0.5})


def test_predictions_go_on_while_the_gpu_hangs(start_daemon, stack):
    stack.env["TANHD_HANG_SECONDS"] = "30"
    daemon = first_round(start_daemon, stack)
    stack.break_with("hang")
    daemon.connect().send({"op": "train", "model": "y"})
    daemon.wait_for_model("y", lambda status: status["training"], "the round to start")
    for _ in range(200):
        assert_predicts_well(daemon)
    status = daemon.model("y")
    assert status["training"] and status["version"] == 1


@pytest.mark.parametrize("fault", ["sticky-error", "crash", "out-of-memory", "wrong-numbers"])
@slow
def test_a_mended_gpu_is_used_again(start_daemon, stack, fault):
    stack.env["TANHD_RETRY_SECONDS"] = "0.2"
    stack.break_with(fault)
    daemon = first_round(start_daemon, stack)
    assert daemon.model("y")["backend"] != "cuda-fused"
    stack.mend()
    wait_until(lambda: daemon.client.ok("train", model="y")["backend"] == "cuda-fused", "a retry")
    assert daemon.model("y")["passed_over"] == []


def test_a_failed_gpu_is_left_alone_until_its_time(start_daemon, stack):
    stack.break_with("out-of-memory")
    daemon = first_round(start_daemon, stack)
    stack.mend()
    assert daemon.client.ok("train", model="y")["backend"].startswith(CPU)
    assert "out of memory" in reasons(daemon.model("y"))["cuda-fused"]
    daemon.client.ok("reload")
    assert daemon.client.ok("train", model="y")["backend"] == "cuda-fused"


def test_a_closed_device_node_names_its_group(start_daemon, stack):
    stack.break_with("no-device")
    node = stack.folder / "nvmap"
    node.touch()
    os.chown(node, -1, grp.getgrnam("video").gr_gid if os.geteuid() == 0 else -1)
    node.chmod(0o060)
    daemon = bound_by_permissions(lambda: first_round(start_daemon, stack))
    assert reasons(daemon.model("y"))["cuda-fused"] == (
        f'no permission to open {node}; add this user to the group "{node.group()}" and restart'
    )
    assert_predicts_well(daemon)


TOO_WIDE_TO_FUSE = QUICK_MODEL + "layers = dense(130, tanh), dense(1)\n"


@pytest.mark.parametrize(
    ("faults", "details"),
    [
        (["libcublas.so.12", "no-bias-stride"], "cuBLASLt 12.6.1"),
        (["libcublas.so.12", "old-lt"], "cuBLASLt 11.7.4"),
        (["incomplete-lt"], "cuBLAS stands in because cuBLASLt lacks cublasLtMatmulDescCreate"),
        (["no-algorithm"], "cuBLAS stands in because cuBLASLt has no algorithm"),
        (["algorithm-refuses"], "cuBLAS stands in because cuBLASLt has no algorithm"),
    ],
)
@slow
def test_cuda_blas_trains_what_is_declined(start_daemon, stack, faults, details):
    stack.break_with(*faults)
    daemon = first_round(start_daemon, stack, TOO_WIDE_TO_FUSE)
    status = daemon.model("y")
    assert status["backend"] == "cuda-blas" and "130 wide" in reasons(status)["cuda-fused"]
    assert details in status["details"] and details in daemon.log()
    assert_predicts_well(daemon)


def test_without_either_blas_library_the_cpu_trains(start_daemon, stack):
    stack.break_with("incomplete-lt", "libcublas.so.12")
    daemon = first_round(start_daemon, stack, TOO_WIDE_TO_FUSE)
    status = daemon.model("y")
    assert status["backend"].startswith(CPU)
    assert reasons(status)["cuda-blas"].startswith(
        "cuBLASLt lacks cublasLtMatmulDescCreate, and libcublas.so.12 is not installed; install"
    )
    assert "libcublas-12-6" in reasons(status)["cuda-blas"]
    assert_predicts_well(daemon)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:40] + b"?" + b[41:]]
)
def test_a_damaged_cached_kernel_is_compiled_again(start_daemon, stack, damage):
    daemon = first_round(start_daemon, stack)
    (cached,) = (daemon.state / "kernels").glob("*.kernel")
    whole = cached.read_bytes()
    cached.write_bytes(damage(whole))
    daemon.restart()
    assert daemon.client.ok("train", model="y")["backend"] == "cuda-fused"
    assert "cached kernel was damaged" in daemon.model("y")["details"]
    assert "cached kernel was damaged" in daemon.log()
    assert cached.read_bytes() == whole


def test_a_warm_trainer_needs_neither_the_cache_nor_more_of_the_gpu(start_daemon, stack):
    daemon = first_round(start_daemon, stack)
    (cached,) = (daemon.state / "kernels").glob("*.kernel")
    cached.unlink()
    stack.break_with("out-of-memory", "compile-error")
    daemon.client.ok("write", samples=plant_rows(5, first=200))
    assert daemon.client.ok("train", model="y")["backend"] == "cuda-fused"
    assert_predicts_well(daemon)


MANY = [f"m{i}" for i in range(6)]


def import_for_many(daemon, first):
    daemon.client.ok("write", samples=plant_rows(200, first), import_end=True)


@pytest.fixture
def many(start_daemon, stack):
    """Models that differ by their seeds, each with a first version."""
    config = "".join(
        QUICK_MODEL.replace("model y", f"model {name}") + f"seed = {seed}\n"
        for seed, name in enumerate(MANY)
    )
    daemon = start_daemon(config, stack.env)
    import_for_many(daemon, 0)
    for name in MANY:
        daemon.wait_for_version(name)
    return daemon


def test_models_that_train_side_by_side_learn_what_they_would_alone(many, start_daemon, stack):
    assert len(many.trainers()) == 1
    alone = start_daemon(QUICK_MODEL.replace("model y", "model m5") + "seed = 5\n", stack.env)
    import_for_many(alone, 0)
    alone.wait_for_version("m5")
    assert alone.client.ok("get_model", model="m5") == many.client.ok("get_model", model="m5")


@pytest.mark.parametrize("fault", ["crash", "hang", "sticky-error"])
@slow
def test_a_fault_among_many_rounds_costs_none_its_version(many, stack, fault):
    stack.break_with(fault)
    import_for_many(many, 200)
    for name in MANY:
        status = many.wait_for_version(name, 2)
        assert status["backend"] != "cuda-fused" and status["counts"]["rounds"]["failed"] == 0


def test_a_removed_model_takes_no_other_round_with_it(many):
    config = many.config.read_text().partition("\n\n")[2]
    import_for_many(many, 200)
    many.configure(config.replace("[model m1]", "[model other]"))
    many.client.ok("reload")
    for name in set(MANY) - {"m1"}:
        assert many.wait_for_version(name, 2)["backend"] == "cuda-fused"


def test_a_cached_kernel_needs_no_compiler(start_daemon, stack):
    daemon = first_round(start_daemon, stack)
    stack.break_with("libnvrtc.so.12")
    daemon.restart()
    assert daemon.client.ok("train", model="y")["backend"] == "cuda-fused"


@slow
def test_a_kernel_that_gives_wrong_numbers_is_not_kept(start_daemon, stack):
    stack.break_with("wrong-numbers")
    daemon = first_round(start_daemon, stack)
    kept = [path.read_bytes() for path in (daemon.state / "kernels").glob("*.kernel")]
    assert len(kept) == 1 and b"blas.cu" in kept[0]


def doctor(stack, status):
    report = json.loads(
        run("tanhctl", "--json", "doctor", "--quick", env=stack.env, status=status).stdout
    )
    return report, {each["backend"]: each for each in report["backends"]}


def test_doctor_tests_every_back_end(stack):
    report, backends = doctor(stack, 0)
    assert report["backend"] == "cuda-fused" and len(backends) == 4
    for backend in backends.values():
        assert backend["usable"] and backend["tanh_error"] < 1e-6 and backend["loss"] < 5e-3
    assert "driver for CUDA 12.6; NVRTC 12.6; cuBLASLt 12.6.1" in backends["cuda-blas"]["details"]


def test_doctor_says_what_to_fix(stack):
    stack.break_with("libnvrtc.so.12")
    report, backends = doctor(stack, 0)
    assert report["backend"].startswith(CPU)
    assert "install the cuda-nvrtc" in backends["cuda-fused"]["reason"]
    assert (
        backends["cuda-fused"]["reason"]
        in run("tanhctl", "doctor", "--quick", env=stack.env).stdout
    )


@slow
def test_doctor_says_when_the_cpu_would_serve_better(stack):
    """The stand-in does a GPU's work on one thread, in plain C."""
    report = json.loads(run("tanhctl", "--json", "doctor", env=stack.env).stdout)
    assert [each["backend"][:4] for each in report["rounds"]] == ["cuda", "cpu-"]
    assert "device = cpu would serve this board better" in report["advice"]


def test_doctor_fails_on_a_gpu_that_misbehaves(stack):
    stack.break_with("wrong-numbers")
    report, backends = doctor(stack, 1)
    assert report["backend"] == "cuda-blas" and "wrong numbers" in backends["cuda-fused"]["reason"]


def test_choosing_the_cpu_ends_the_warning_at_once(start_daemon, stack):
    stack.break_with("libcuda.so.1")
    daemon = first_round(start_daemon, stack)
    assert "set device = cpu" in daemon.ctl("status").stdout
    daemon.configure(QUICK_MODEL + "[training]\ndevice = cpu\n")
    daemon.client.ok("reload")
    assert "Training does without" not in daemon.ctl("status").stdout
    assert daemon.client.ok("status")["training"] == {"passed_over": [], "gpu_retry_at": None}
