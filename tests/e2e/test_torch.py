"""Every layer and the solver against PyTorch, from the same weights."""

import libtanhd
import numpy as np
import pytest
from harness import slow

torch = pytest.importorskip("torch", reason="PyTorch is too large to install for every run")
nn = torch.nn
pytestmark = [slow, pytest.mark.parametrize("backend", libtanhd.BACKENDS)]


class Apply(nn.Module):
    def __init__(self, function, *branches):
        super().__init__()
        self.function, self.branches = function, nn.ModuleList(branches)

    def forward(self, x):
        return self.function(*[branch(x) for branch in self.branches] or [x])


def channels_first(*shape):
    return Apply(lambda x: x.reshape(-1, *shape).movedim(-1, 1))


def flatten():
    return Apply(lambda x: x.movedim(1, -1).flatten(1))


def branched():
    add = Apply(torch.add, nn.Linear(3, 2), nn.Linear(3, 2))
    return [nn.Linear(2, 3), nn.Tanh(), nn.BatchNorm1d(3), add]


BRANCHED = "dense(3, tanh), batchnorm, add(dense(2), dense(2)), softmax"
NETWORKS = {
    "classes": (BRANCHED, 2, libtanhd.CROSS_ENTROPY, branched),
    "softmax": (BRANCHED, 2, libtanhd.SQUARED, lambda: [*branched(), nn.Softmax(1)]),
    "image": (
        "reshape(16, 16, 3), conv(3x3, 1, relu), flatten, dense(2)",
        768,
        libtanhd.SQUARED,
        lambda: [
            channels_first(16, 16, 3),
            nn.Conv2d(3, 1, 3),
            nn.ReLU(),
            flatten(),
            nn.Linear(196, 2),
        ],
    ),
    "series": (
        "series(12), conv(5, 8, tanh), flatten, dense(3)",
        36,
        libtanhd.CROSS_ENTROPY,
        lambda: [
            nn.Unflatten(1, (3, 12)),
            nn.Conv1d(3, 8, 5),
            nn.Tanh(),
            flatten(),
            nn.Linear(64, 3),
        ],
    ),
    "deep": (
        "reshape(6, 5, 2), conv(2x3, 9, tanh), batchnorm, conv(3x2, 2, sigmoid), flatten",
        60,
        libtanhd.SQUARED,
        lambda: [
            channels_first(6, 5, 2),
            nn.Conv2d(2, 9, (2, 3)),
            nn.Tanh(),
            nn.BatchNorm2d(9),
            nn.Conv2d(9, 2, (3, 2)),
            nn.Sigmoid(),
            flatten(),
        ],
    ),
}


def flat(tensors):
    return np.concatenate([tensor.detach().numpy().ravel() for tensor in tensors])


def assert_trains_alike(job, backend, tensors, loss_of):
    """`tensors` are in tanhd's order; those that need no gradient are not trained."""
    start, library = flat(tensors), libtanhd.Engine()
    adam = torch.optim.Adam([tensor for tensor in tensors if tensor.requires_grad], 0.01)
    for step in range(10):
        adam.zero_grad()
        loss_of().backward()
        if step == 0:
            wanted = flat(0 * x if x.grad is None else x.grad for x in tensors)
            gradient = 10 * library.train(job, backend, start, 1, 0.01)[1]
            assert np.linalg.norm(gradient - wanted) <= 2e-5 * np.linalg.norm(wanted)
        adam.step()
    apart = library.train(job, backend, start, 10, 0.01)[0] - flat(tensors)
    assert np.linalg.norm(apart) <= 1e-3 * np.linalg.norm(flat(tensors) - start)


@pytest.mark.parametrize("name", NETWORKS)
def test_layers_train_as_in_pytorch(backend, name):
    layers, inputs, loss, modules = NETWORKS[name]
    torch.manual_seed(0)
    network, x = nn.Sequential(*modules()).double(), torch.randn(32, inputs)
    y = torch.randn(network.eval()(x.double()).shape).softmax(1)
    statistics = [tensor for name, tensor in network.train().named_buffers() if "running" in name]
    measure = nn.functional.cross_entropy if loss else nn.functional.mse_loss
    job = libtanhd.Engine().job(layers, x.numpy(), y.numpy(), loss)
    tensors = [*network.parameters(), *statistics]
    assert_trains_alike(job, backend, tensors, lambda: measure(network(x.double()), y.double()))


TSIT5 = [
    [0.161],
    [-0.00848065549, 0.335480655],
    [2.89715306, -6.35944849, 4.36229543],
    [5.32586483, -11.7488836, 7.49553934, -0.0924950664],
    [5.86145544, -12.9209693, 8.1593679, -0.0715849733, -0.0282690504],
    [0.0964607668, 0.01, 0.47988965, 1.37900857, -3.29006952, 2.32471052],
]
EQUATIONS = "a*u - b*sqrt(abs(h)) + net1*exp(-x^2), sin(h)/(2 + cos(x)) - log(1 + max(x, u)^2) + min(tanh(net2), a) - (1 + h^2)^b"


def rates_of(state, u, network, a, b):
    (h, x), net = state, network(torch.cat([state, u[None]]))
    rest = torch.minimum(net[1].tanh(), a) - (1 + h**2) ** b
    return torch.stack(
        [
            a * u - b * h.abs().sqrt() + net[0] * (-(x**2)).exp(),
            h.sin() / (2 + x.cos()) - (1 + torch.maximum(x, u) ** 2).log() + rest,
        ]
    )


def test_equations_train_as_in_pytorch(backend):
    """Two stretches of four steps, with no scaling, and with one observation missing."""
    torch.manual_seed(0)
    steps, values = np.arange(9), torch.randn(9, 2).double()
    values[2, 1] = float("nan")
    library = libtanhd.Engine()
    texts = ["h, x", "u", "x", "a=0.5, b=0.3", EQUATIONS, "dense(5, tanh), dense(2)"]
    graph = library.call(
        "dynamics_parse",
        libtanhd.Dynamics(*map(str.encode, texts), 0.2, 2, 1, 1),
        returns=libtanhd.ADDRESS,
    )
    series = libtanhd.Series(9, steps.ctypes.data, values.numpy().ctypes.data)
    shooting = library.call(
        "shooting_create", graph, series, libtanhd.SIZE(4), returns=libtanhd.ADDRESS
    )
    job = library.call("shooting_job", shooting, returns=libtanhd.Job)

    network = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)).double()
    physical, starts = (
        torch.randn(*shape).double().div(2).requires_grad_() for shape in ([2], [2, 2])
    )

    def loss_of():
        a, b = torch.tensor([0.5, 0.3]) + physical.sinh()
        errors, ends = [], []
        for first, state in zip((0, 4), starts):
            errors.append(state[1] - values[first, 1])
            for u, seen in values[first + 1 : first + 5]:
                for _ in range(2):
                    start, rates = state, []
                    for weights in TSIT5:
                        rates.append(rates_of(state, u, network, a, b))
                        state = start + 0.1 * sum(w * rate for w, rate in zip(weights, rates))
                errors += [] if seen.isnan() else [state[1] - seen]
            ends.append(state)
        link = len(errors) / 2 / 4 * (ends[0] - starts[1]).square().sum()
        return (torch.stack(errors).square().sum() + link) / 10

    noises = torch.ones(2)
    assert_trains_alike(job, backend, [*network.parameters(), physical, noises, starts], loss_of)
