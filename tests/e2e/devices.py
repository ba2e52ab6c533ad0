"""Modbus devices on loopback and on a pty, served by pymodbus, which shares no code with tanhd."""

import asyncio
import struct
import subprocess
import threading

import pytest
from harness import free_port, wait_until

pytest.importorskip("pymodbus", reason="needs pymodbus")
from pymodbus import FramerType
from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

FORMATS = {"int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q", "uint64": "Q"}
FORMATS.update(float32="f", float64="d")
WRITES = {5, 6, 15, 16, 22}


def to_words(value, kind, order="abcd"):
    data = struct.pack(">" + FORMATS[kind], value)
    words = struct.unpack(f"{'<' if order in ('badc', 'dcba') else '>'}{len(data) // 2}H", data)
    return list(reversed(words) if order in ("cdab", "dcba") else words)


def from_words(words, kind):
    return struct.unpack(">" + FORMATS[kind], struct.pack(f">{len(words)}H", *words))[0]


class Unit:
    """Its registers are dicts by address, and it refuses any other. A test may change them."""

    def __init__(self, holding=(), inputs=(), coils=(), discrete=()):
        self.holding, self.inputs = dict(holding), dict(inputs)
        self.coils, self.discrete = set(coils), set(discrete)  # Those that are on at the start.
        self.delay = 0
        self.next_delays = {}  # By address, a list for its next requests, in place of `delay`.
        self.deaf_to = None  # An address.
        self.turn = None
        self.exception = None
        self.tamper = None  # Changes each reply's bytes.

    def put(self, address, value, kind, order="abcd"):
        self.holding.update(enumerate(to_words(value, kind, order), address))

    async def act(self, code, start, address, count, registers, values):
        if address == self.deaf_to:
            await asyncio.sleep(3600)
        delays = self.next_delays.get(address)
        async with self.turn:  # A device answers in the order in which it was asked.
            await asyncio.sleep(delays.pop(0) if delays else self.delay)
        if self.exception:
            return ExcCodes(self.exception)
        if code in (1, 2, 5, 15):
            return None
        table = self.inputs if code == 4 else self.holding
        if any(at not in table for at in range(address, address + count)):
            return ExcCodes.ILLEGAL_ADDRESS
        table.update(enumerate(values or (), address))
        registers[address : address + count] = [table[address + i] for i in range(count)]
        return None

    def simulate(self, number):
        def bits(on):
            return [SimData(0, values=[i in on for i in range(2400)], datatype=DataType.BITS)]

        self.turn = asyncio.Lock()
        words = [SimData(0, count=41000, datatype=DataType.REGISTERS)]
        tables = (bits(self.coils), bits(self.discrete), words, list(words))
        return SimDevice(number, tables, action=self.act)


class Server:
    """With a `port` path, it speaks RTU on a pty that is linked there."""

    def __init__(self, units, port=None):
        self.units, self.port, self.number = units, port, free_port()
        self.url = f"rtu://{port}?baud=115200&parity=even" if port else None
        self.url = self.url or f"tcp://127.0.0.1:{self.number}"
        self.requests = []  # Each is (unit, function, address, count or values).
        self.times = []
        self.connections = 0
        self.thread = self.socat = None

    def _see_request(self, sending, pdu):
        if not sending:
            what = pdu.count
            if pdu.function_code in WRITES:
                what = [int(bit) for bit in pdu.bits[:1]] or list(pdu.registers)
            self.times.append(self.loop.time())
            self.requests.append((pdu.dev_id, pdu.function_code, pdu.address, what))
        return pdu

    def _see_packet(self, sending, data):
        unit = self.units.get(data[0 if self.port else 6]) if sending else None
        return unit.tamper(data) if unit and unit.tamper else data

    def _see_connection(self, is_open):
        self.connections += is_open

    async def _serve(self, ready):
        self.loop = asyncio.get_running_loop()
        self.server = ModbusTcpServer(
            [unit.simulate(number) for number, unit in self.units.items()],
            framer=FramerType.RTU if self.port else FramerType.SOCKET,
            address=("127.0.0.1", self.number),
            trace_pdu=self._see_request,
            trace_packet=self._see_packet,
            trace_connect=self._see_connection,
        )
        await self.server.serve_forever(background=True)
        self.ended = asyncio.Event()
        ready.set()
        await self.ended.wait()
        await self.server.shutdown()

    def start(self):
        ready = threading.Event()
        self.thread = threading.Thread(target=lambda: asyncio.run(self._serve(ready)), daemon=True)
        self.thread.start()
        wait_until(ready.is_set, "the Modbus server")
        if self.port:
            ends = [f"pty,raw,echo=0,link={self.port}", f"tcp:127.0.0.1:{self.number},nodelay"]
            self.socat = subprocess.Popen(["socat", *ends])
            wait_until(self.port.exists, "the pty")
        return self

    def stop(self):
        if self.socat:
            self.socat.terminate()
            self.socat.wait()
        if self.thread:
            self.loop.call_soon_threadsafe(self.ended.set)
            self.thread.join()
        self.thread = self.socat = None

    def hang_up(self):
        def close_all():
            for connection in list(self.server.active_connections.values()):
                connection.close()

        self.loop.call_soon_threadsafe(close_all)

    def writes(self, since=0):
        """Each as (function, address, values)."""
        return [request[1:] for request in self.requests[since:] if request[1] in WRITES]

    def wait_for_requests(self, count, unit=1):
        """Returns the unit's next so many."""
        since = len(self.requests)

        def enough():
            found = [request[1:] for request in self.requests[since:] if request[0] == unit]
            return len(found) >= count and found[:count]

        return wait_until(enough, f"{count} requests")


@pytest.fixture
def serve(daemon_folder):
    """serve(unit or {number: unit}, serial=False) gives a running Server. Ask for it before
    start_daemon, so that it outlasts the daemon."""
    started = []

    def start(units, serial=False):
        port = daemon_folder / f"tty{len(started)}" if serial else None
        started.append(Server(units if isinstance(units, dict) else {1: units}, port))
        return started[-1].start()

    yield start
    for server in started:
        server.stop()
