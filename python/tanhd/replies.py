"""Typed views of the daemon's replies and events. docs/protocol.md says what each field means.

A view reads its fields from `raw` when they are asked for, so fields that a later daemon adds do
no harm, and are there as `reply["name"]`. The socket's `from` and `to` are `start` and `end`.
"""

from __future__ import annotations

import array
import base64
from typing import Any, Callable, Generic, TypeVar, overload

from .connection import Message
from .errors import DaemonError, error_from
from .times import parse_time

T = TypeVar("T")


class Reply:
    """Any object that the daemon sends."""

    def __init__(self, raw: Message) -> None:
        self.raw = raw

    def __getitem__(self, name: str) -> Any:
        return self.raw[name]

    def __contains__(self, name: str) -> bool:
        return name in self.raw

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reply) and self.raw == other.raw

    def __repr__(self) -> str:
        shown = (f"{key}={value!r}" for key, value in self.raw.items() if key not in ("ok", "data"))
        return f"{type(self).__name__}({', '.join(shown)})"


class Field(Generic[T]):
    """An attribute of a Reply. `read` gets the raw value, or None if there is none."""

    def __init__(self, read: Callable[[Any], T], key: str = "") -> None:
        self.read, self.key = read, key

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = self.key or name

    @overload
    def __get__(self, reply: None, owner: type) -> Field[T]: ...
    @overload
    def __get__(self, reply: Reply, owner: type) -> T: ...
    def __get__(self, reply: Reply | None, owner: type) -> Field[T] | T:
        return self if reply is None else self.read(reply.raw.get(self.key))


def maybe(read: Callable[[Any], T], key: str = "") -> Field[T | None]:
    return Field(lambda raw: None if raw is None else read(raw), key)


def listed(read: Callable[[Any], T]) -> Callable[[Any], list[T]]:
    return lambda raw: [read(item) for item in raw or ()]


def named(read: Callable[[Any], T]) -> Callable[[Any], dict[str, T]]:
    return lambda raw: {name: read(item) for name, item in (raw or {}).items()}


def count(raw: int | None) -> int:
    return raw or 0


def number(raw: float | None) -> float:
    """JSON has null for what is not finite."""
    return float("nan" if raw is None else raw)


def reading(raw: Any) -> Any:
    """A float, or the name of a class or category, or None for a gap."""
    return float(raw) if isinstance(raw, int) else raw


class Output(Reply):
    """One target's prediction: a number with its interval, or a class with its probabilities."""

    value = Field(reading)
    low = maybe(float)
    high = maybe(float)
    correction = maybe(float)
    probabilities = Field(named(number))


class CurvePoint(Reply):
    horizon = Field(int)
    target_time = maybe(parse_time)
    outputs = Field(named(Output))


class ChannelScore(Reply):
    """How far one of a monitor's channels is from what was expected."""

    name = Field(str)
    actual = Field(number)
    expected = Field(number)
    score = Field(number)


class Borrowed(Reply):
    """The part of a prediction that comes from the models of like machines."""

    share = Field(number)
    peers = Field(listed(str))


class Prediction(Reply):
    """A model gives `outputs`. A monitor gives `state`, `score` and `channels`."""

    model = Field(str)
    version = Field(int)
    time = Field(parse_time)
    target_time = maybe(parse_time)
    outputs = Field(named(Output))
    curve = Field(listed(CurvePoint))
    out_of_range = Field(listed(str))
    outdated = Field(bool)
    borrowed = maybe(Borrowed)
    features = Field(named(number))
    step = maybe(str)
    trajectory = Field(named(listed(number)))
    state = maybe(str)
    score = maybe(float)
    alarm = maybe(int)
    channels = Field(listed(ChannelScore))
    missing = Field(listed(str))


class RowPredictions(Reply):
    """Each list has an item for each row of features."""

    model = Field(str)
    version = Field(int)
    rows = Field(listed(named(Output)))
    curve = Field(listed(listed(CurvePoint)))
    out_of_range = Field(listed(listed(str)))
    outdated = Field(bool)


class Alarm(Reply):
    """`end` is None while it is open."""

    alarm = Field(int)
    model = Field(str)
    start = Field(parse_time, "from")
    end = maybe(parse_time, "to")
    score = Field(number)
    channels = Field(listed(ChannelScore))
    acknowledged = Field(bool)
    note = maybe(str)


class Rebaseline(Reply):
    model = Field(str)
    start = Field(parse_time, "from")
    waiting_for = maybe(str)


class Mark(Reply):
    """`end` is None while it is open."""

    mark = Field(int)
    kind = Field(str)
    start = Field(parse_time, "from")
    end = maybe(parse_time, "to")
    model = maybe(str)
    channel = maybe(str)
    note = maybe(str)


class PassedOver(Reply):
    backend = Field(str)
    reason = Field(str)


class Scores(Reply):
    """The errors of two versions on the same rows."""

    target = Field(str)
    metric = Field(str)
    rows = Field(int)
    candidate = Field(number)
    incumbent = Field(number)


class LeftOut(Reply):
    channel = Field(str)
    missing = Field(str)
    rows = Field(int)


class Round(Reply):
    """How a round, an adoption or a rollback ended. `version` is what served afterwards."""

    model = maybe(str)
    version = maybe(int)
    time = Field(parse_time)
    seconds = maybe(float)
    cause = Field(str)
    verdict = Field(str)
    reason = Field(str)
    promoted = Field(bool)
    deferred = Field(bool)
    replaced = maybe(int)
    scores = maybe(Scores)
    rows = maybe(int)
    left_out = Field(listed(LeftOut))
    marked = Field(count)
    idle = Field(count)
    alarmed = Field(count)
    set_aside = Field(count)
    converted = maybe(Reply)
    outliers = Field(count)
    capped = Field(bool)
    steps = maybe(int)
    backend = maybe(str)
    details = maybe(str)
    passed_over = Field(listed(PassedOver))
    mse = maybe(float)
    accuracy = maybe(float)
    shares = Field(named(number))
    parameters = Field(named(number))
    error = maybe(error_from)


class ModelFile(Reply):
    model = Field(str)
    version = Field(int)
    data: Field[bytes] = Field(base64.b64decode)


class Offer(Reply):
    model = Field(str)
    peer = Field(str)
    peers = Field(int)
    displaced = maybe(str)


class Samples(Reply):
    """One page of a channel. `next` is the start of the next page, or None."""

    channel = Field(str)
    times = Field(listed(parse_time))
    values = Field(listed(reading))
    next = maybe(parse_time)


class Waveform(Reply):
    name = Field(str)
    rate = Field(float)
    block = Field(str)
    scale = Field(float)
    features = Field(str)
    channels = Field(listed(str))


class Capture(Reply):
    """`time` is that of the first of the `samples`, which numpy.asarray() takes without a copy."""

    waveform = Field(str)
    rate = Field(float)
    time = Field(parse_time)
    count = Field(int)
    samples = Field(lambda text: array.array("f", base64.b64decode(text)), "data")


class Reject(Reply):
    time = Field(parse_time)
    message = Field(str)


class Source(Reply):
    state = Field(str)
    detail = maybe(str)
    samples = Field(count)
    last_sample = maybe(parse_time)
    rejects = Field(count)
    last_reject = maybe(Reject)
    ignored = Field(count)
    last_ignored = maybe(Reject)
    warnings = Field(listed(str))
    published = Field(count)
    unpublished = Field(count)


class Channel(Reply):
    """`time` and `value` are of its newest sample. The last five need `channels(name)`."""

    name = Field(str)
    count = Field(int)
    first = maybe(parse_time)
    time = maybe(parse_time)
    value = Field(reading)
    rejects = Field(int)
    last_reject = maybe(Reject)
    categories = Field(listed(str))
    other_names = Field(listed(str), "from")
    step = maybe(str)
    ahead = maybe(str)
    formula = maybe(str)


class Channels(Reply):
    channels = Field(listed(Channel))
    formulas = Field(named(str))
    sources = Field(named(Source))
    store_error = maybe(error_from)


class Comparison(Reply):
    """A model's error beside that of the best naive method."""

    metric = Field(str)
    error = Field(number)
    baseline = maybe(str)
    baseline_error = Field(number)
    better = maybe(bool)
    labels = maybe(int)
    coverage = maybe(float)
    drifting = Field(bool)


class PresentPrediction(Reply):
    outputs = Field(named(Output))
    outdated = Field(bool)
    borrowed = maybe(Borrowed)
    error = maybe(error_from)


class Peer(Reply):
    """A like machine's model. `age` is in seconds."""

    peer = Field(str)
    via = Field(str)
    age = Field(int)
    rows = maybe(int)
    error = maybe(float)
    distance = maybe(float)
    share = Field(number)
    unlike = Field(bool)
    unusable = maybe(str)


class Fleet(Reply):
    """`distance` and `unlike` are of this machine."""

    share = Field(number)
    rows = Field(int)
    distance = maybe(float)
    unlike = Field(bool)


class ModelStatus(Reply):
    """The fields from `learning` on are a monitor's."""

    version = Field(int)
    outdated = Field(bool)
    trained_at = maybe(parse_time)
    backend = maybe(str)
    details = maybe(str)
    passed_over = Field(listed(PassedOver))
    step = Field(str)
    parameters = Field(named(number))
    features = Field(listed(str))
    delays = maybe(str)
    known_until = Field(named(maybe(parse_time).read))
    pinned = Field(bool)
    paused = Field(bool)
    idle = Field(bool)
    monitor = Field(bool)
    live = Field(named(Comparison))
    expected = Field(named(Comparison))
    peers = Field(listed(Peer))
    fleet = maybe(Fleet)
    no_better = Field(bool)
    drifting = Field(bool)
    training = Field(bool)
    waiting_for = maybe(str)
    next_round_at = maybe(parse_time)
    last_round = maybe(Round)
    counts = Field(Reply)
    prediction = maybe(PresentPrediction)
    learning = Field(bool)
    silent = Field(bool)
    state = maybe(str)
    time = maybe(parse_time)
    score = maybe(float)
    channels = Field(listed(ChannelScore))
    missing = Field(listed(str))
    alarm = maybe(int)
    acknowledged = Field(bool)


class Problem(Reply):
    level = Field(str)
    message = Field(str)
    model = maybe(str)


class Store(Reply):
    folder = Field(str)
    bytes = Field(int)
    max_size = Field(int)
    disk_free = maybe(int)
    largest_write = Field(int)
    pruned = Field(count)
    expired = Field(count)
    held = Field(count)
    lost = Field(count)
    error = maybe(error_from)
    damaged = maybe(Reply)
    damaged_blocks = Field(listed(Reply))
    advice = maybe(str)


class Clock(Reply):
    time = Field(parse_time)
    trusted = Field(bool)
    doubt = maybe(str)


class Training(Reply):
    passed_over = Field(listed(PassedOver))
    gpu_retry_at = maybe(parse_time)


class Status(Reply):
    summary = Field(str)
    alarms = Field(listed(Alarm))
    problems = Field(listed(Problem))
    reload_error = maybe(error_from)
    release = Field(str)
    samples = Field(int)
    channels = Field(int)
    sources = Field(named(Source))
    store = Field(Store)
    clock = Field(Clock)
    training = Field(Training)
    models = Field(named(ModelStatus))


class Event(Reply):
    """Any event. `event` is its name."""

    event = Field(str)


class ModelEvent(Event, ModelFile):
    pass


class PredictionEvent(Event, Prediction):
    """If there is no prediction for this step, `error` says why."""

    error: Field[DaemonError | None] = maybe(error_from)


class RoundEvent(Event, Round):
    pass


class AlarmEvent(Event, Alarm):
    pass


class DriftEvent(Event):
    model = Field(str)
    version = Field(int)
    time = Field(parse_time)
    target = Field(str)
    error = Field(number)
    expected = Field(number)


class AnomalyEvent(Event):
    model = Field(str)
    version = Field(int)
    time = Field(parse_time)
    target = Field(str)
    actual = Field(number)
    value = Field(number)
    low = Field(number)
    high = Field(number)
    score = Field(number)


EVENTS: dict[str, type[Event]] = {
    "model": ModelEvent,
    "prediction": PredictionEvent,
    "round": RoundEvent,
    "alarm": AlarmEvent,
    "drift": DriftEvent,
    "anomaly": AnomalyEvent,
}
