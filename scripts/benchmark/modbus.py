"""What polling costs the daemon: 1,000 registers at 10 Hz, from pymodbus on loopback.

Each register is a channel of its own, and wanders like a noisy sensor.
"""

import argparse
import asyncio
import socket
import tempfile
from pathlib import Path

import numpy as np
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
from running import start_daemon

REGISTERS = 1000
SECTION = """
[store]
pack_after = {pack_after}
[modbus plc]
url = tcp://127.0.0.1:{port}
every = 100ms
read = r{{0-999}} holding 0 int16
"""
NOISE = np.random.default_rng(0)


async def wander(
    code: int, start: int, address: int, count: int, registers: list[int], values: object
) -> None:
    fresh = 1000 + np.arange(address, address + count) + NOISE.normal(0, 5, count)
    registers[address : address + count] = fresh.astype(int).tolist()


async def measure(seconds: float) -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    data = SimData(0, count=REGISTERS, datatype=DataType.REGISTERS)
    server = ModbusTcpServer(SimDevice(1, data, action=wander), address=("127.0.0.1", port))
    await server.serve_forever(background=True)
    for pack_after in ("never", "0s"):
        config = SECTION.format(pack_after=pack_after, port=port)
        with tempfile.TemporaryDirectory() as folder, start_daemon(Path(folder), config) as daemon:
            await asyncio.sleep(seconds)
            share = daemon.cpu_seconds() / seconds
            samples = daemon.client.status().sources["modbus plc"].samples
            print(
                f"pack_after = {pack_after}: {samples / seconds:.0f} samples a second, "
                f"{share:.2%} of a core, {daemon.megabytes('VmRSS'):.1f} MB"
            )
    await server.shutdown()  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="of each run")
    asyncio.run(measure(parser.parse_args().seconds))
