"""libtanhd through ctypes, as far as a test needs to take steps from weights of its own."""

import ctypes as c

import numpy as np
import pytest
from harness import BIN

BACKENDS = {"cuda-blas": 1, "cpu-vector": 2, "cpu-reference": 3}
SQUARED, CROSS_ENTROPY = 0, 2
UNAVAILABLE = 4


def structure(**fields):
    return type("Structure", (c.Structure,), {"_fields_": list(fields.items())})


SIZE, ADDRESS, TEXT = c.c_size_t, c.c_void_p, c.c_char_p
Error = structure(code=c.c_int, message=c.c_char * 512)
Matrix = structure(values=ADDRESS, rows=SIZE, columns=SIZE, row_stride=SIZE, column_stride=SIZE)
Member = structure(
    seed=c.c_uint64,
    rate=c.c_float,
    steps=c.c_uint32,
    final_rate=c.c_float,
    decay=c.c_float,
    threshold=c.c_float,
    row_weights=ADDRESS,
)
Job = structure(
    graph=ADDRESS,
    features=Matrix,
    labels=Matrix,
    loss=c.c_int,
    batch=SIZE,
    members=c.POINTER(Member),
    member_count=SIZE,
)
Options = structure(threads=c.c_uint, fp32=c.c_bool, kernel_cache=TEXT, max_shared_memory=SIZE)
State = structure(parameters=ADDRESS, mean=ADDRESS, square=ADDRESS)
Dynamics = structure(
    **dict.fromkeys(["states", "inputs", "targets", "parameters", "equations", "layers"], TEXT),
    step=c.c_double,
    **dict.fromkeys(["substeps", "history", "horizon"], c.c_uint),
)
Series = structure(count=SIZE, steps=ADDRESS, values=ADDRESS)


class Engine:
    def __init__(self):
        self.library = c.CDLL(str(BIN.parent / "lib" / "libtanhd.so"))
        self.error = Error()

    def call(self, name, *arguments, returns=c.c_int):
        function = getattr(self.library, "tanhd_" + name)
        function.restype = returns
        passed = [c.byref(x) if isinstance(x, c.Structure) else x for x in arguments]
        result = function(*passed, c.byref(self.error))
        if self.error.code == UNAVAILABLE:
            pytest.skip(self.error.message.decode())
        assert self.error.code == 0, self.error.message
        return ADDRESS(result) if returns is ADDRESS else result

    def job(self, layers, features, labels, loss):
        """The arrays are float32, and must outlive it."""
        graph = self.call("graph_parse", layers.encode(), SIZE(features.shape[1]), returns=ADDRESS)
        matrices = [Matrix(x.ctypes.data, *x.shape, x.shape[1], 1) for x in (features, labels)]
        return Job(graph, *matrices, loss)

    def train(self, job, backend, parameters, steps, rate):
        """Returns the parameters after so many steps on all rows, and Adam's mean."""
        job.batch, job.members, job.member_count = (
            job.features.rows,
            c.pointer(Member(rate=rate)),
            1,
        )
        run = self.call("run_open", job, BACKENDS[backend], Options(fp32=True), returns=ADDRESS)
        assert self.call("graph_parameters", ADDRESS(job.graph), returns=SIZE) == len(parameters)
        parameters = np.array(parameters, np.float32)
        mean = np.zeros_like(parameters)
        state = State(parameters.ctypes.data, mean.ctypes.data)
        self.call("run_set", run, SIZE(0), state)
        self.call("run_advance", run, steps)
        self.call("run_get", run, SIZE(0), state)
        self.call("run_close", run, returns=None)
        return parameters, mean
