#!/usr/bin/env python3
"""Copies values from an OPC UA server into tanhd. See docs/opcua.md.

A subscription keeps the newest value of each node here. It reports only changes, so the bridge
itself writes all values at a fixed rate, for as long as the server proves to be there.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import hashlib
import json
import logging
import math
import signal
import sys
import time
from pathlib import Path
from typing import Any, Mapping, Union

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.node import Node
from asyncua.common.subscription import DataChangeNotif
from asyncua.crypto import security_policies, uacrypto
from asyncua.ua.uaerrors import UaStatusCodeError
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from opcua_config import Config, read_config

Value = Union[float, str, None]  # None is a gap.

RETRY_SECONDS = 2
QUIET_SECONDS = 600  # The same words are not logged again sooner.
GOOD, UNCERTAIN = 0, 1  # The top two bits of a status code. The other 30 only give details.
CLOCK = ua.NodeId.from_string("i=2258")  # Every server has it, and it changes every second.
FAILURES = (Exception, asyncio.CancelledError)  # asyncua raises many kinds, and all may pass.
TEXT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


class Log:
    """Is told the state of each subject again and again, and prints the changes."""

    def __init__(self) -> None:
        self.states: dict[str, str] = {}
        self.recent: dict[str, float] = {}

    def state(self, subject: str, state: str, is_usual: bool = False) -> None:
        """A usual state is printed only when it ends another."""
        if state == self.states.get(subject, state if is_usual else None):
            return
        line, now = f"{subject}: {state}", time.monotonic()
        self.recent = {each: t for each, t in self.recent.items() if now - t < QUIET_SECONDS}
        if line not in self.recent:
            self.states[subject], self.recent[line] = state, now
            print("".join(c if c.isprintable() else "?" for c in line), file=sys.stderr)


def describe(error: BaseException) -> str:
    is_timeout = isinstance(error, (asyncio.TimeoutError, TimeoutError))
    return "no answer" if is_timeout else str(error) or type(error).__name__


async def read_certificate(path: Path) -> x509.Certificate:
    try:
        return await uacrypto.load_certificate(path)
    except ValueError:
        raise ValueError(f"{path} is no certificate; if it is PEM, name it *.pem") from None


def escape(name: str, separators: str) -> str:
    return "".join("\\" + c if c in separators else c for c in name)


def line_protocol(measurement: str, values: Mapping[str, float | str]) -> str:
    """With no time, since tanhd's clock is steadier than the server's and than the system's."""
    fields = (
        escape(name, ", =")
        + (f'="{value.translate(TEXT_ESCAPES)}"' if isinstance(value, str) else f"={value}")
        for name, value in values.items()
    )
    return f"{escape(measurement, ', ')} {','.join(fields)}\n"


class Tanhd:
    """Line protocol has no gap for a number, so gaps go to tanhd's other socket. Only the start of
    each is written, because that socket waits for the disk."""

    def __init__(self, config: Config, log: Log) -> None:
        self.config, self.log = config, log
        self.in_gap: set[str] = set()

    async def write(self, values: Mapping[str, Value]) -> None:
        readings = {name: value for name, value in values.items() if value is not None}
        self.in_gap -= readings.keys()
        gaps = values.keys() - readings.keys() - self.in_gap
        try:
            if readings:
                ingest = self.config.socket.with_name("ingest.sock")
                await self.send(ingest, line_protocol(self.config.name, readings))
            if gaps:
                nulls = {f"{self.config.name}.{name}": None for name in gaps}
                request = json.dumps({"op": "write", "values": nulls}) + "\n"
                reply = json.loads(await self.send(self.config.socket, request))
                if not reply["ok"]:
                    raise ValueError(reply["error"]["message"])
                self.in_gap |= gaps
            if readings or gaps:
                self.log.state("tanhd", "takes samples again", is_usual=True)
        except (OSError, ValueError) as error:
            self.log.state("tanhd", f"cannot write to {self.config.socket.parent}: {error}")

    async def send(self, path: Path, line: str) -> bytes:
        """Returns once tanhd has read the line, however long that takes. So a gap never overtakes
        a value, and old values do not pile up in a socket that systemd holds open."""
        reader, writer = await asyncio.open_unix_connection(path)
        complaint = asyncio.get_running_loop().call_later(
            self.config.timeout, self.log.state, "tanhd", f"does not read from {path}"
        )
        try:
            writer.write(line.encode(errors="replace"))
            writer.write_eof()
            return await reader.readline()
        finally:
            complaint.cancel()
            writer.close()


class Session:
    """One connection to the server. Nothing of it is used for the next."""

    def __init__(self, config: Config, log: Log) -> None:
        self.config, self.log = config, log
        self.client = Client(config.url, config.timeout, watchdog_intervall=config.timeout)
        self.client.name = self.client.description = "tanhd"
        # A PLC has few sessions, so one that was cut off must not linger for the default hour.
        self.client.session_timeout = int(1000 * max(30, 3 * config.timeout))
        self.newest: dict[ua.NodeId, tuple[ua.StatusCode, Any]] = {}
        self.heard = time.monotonic()

    def datachange_notification(self, node: Node, val: Any, data: DataChangeNotif) -> None:
        self.newest[node.nodeid] = data.monitored_item.Value.StatusCode or ua.StatusCode(), val
        self.heard = time.monotonic()

    async def run(self, tanhd: Tanhd) -> None:
        """Ends only with an exception."""
        config, client = self.config, self.client
        await self.connect()
        namespaces = await client.get_namespace_array()
        nodes = {
            name: ua.NodeId.from_string(f"ns={namespaces.index(uri)};{identifier}")
            for name, (uri, identifier) in config.nodes.items()
            if uri in namespaces
        }
        interval = ua.Double(1000 * min(config.every, 1))  # Milliseconds.
        subscription = await client.create_subscription(interval, self)
        await subscription.subscribe_data_change(client.get_node(CLOCK), sampling_interval=interval)
        handles: dict[ua.NodeId, int] = {}
        self.heard = retry_at = time.monotonic()

        async def subscribe(node: ua.NodeId) -> None:
            try:
                if node in handles:
                    await subscription.unsubscribe(handles.pop(node))
                handles[node] = await subscription.subscribe_data_change(
                    client.get_node(node), sampling_interval=interval
                )
            except UaStatusCodeError as error:
                self.newest[node] = ua.StatusCode(error.code), None

        while True:
            # Loading a new program into a PLC may remove nodes, add them, and move namespaces.
            if time.monotonic() >= retry_at:
                for node in set(nodes.values()):
                    is_gone = (
                        node in self.newest and self.newest[node][0].name == "BadNodeIdUnknown"
                    )
                    if is_gone or node not in handles:
                        await subscribe(node)
                retry_at = time.monotonic() + config.timeout
            await asyncio.sleep(config.every - time.monotonic() % config.every)
            if await client.get_namespace_array() != namespaces:
                raise ConnectionError("its namespaces have changed")
            if time.monotonic() - self.heard > 3 * config.timeout:
                raise ConnectionError("the subscription has fallen silent")
            self.log.state("server", f"connected to {config.url}")
            values: dict[str, Value] = {}
            for name, (uri, _) in config.nodes.items():
                if name not in nodes:
                    values[name] = self.gap(name, f"{uri} is not among {', '.join(namespaces)}")
                elif nodes[name] in self.newest:
                    values[name] = self.judge(name, *self.newest[nodes[name]])
            await tanhd.write(values)

    def judge(self, name: str, status: ua.StatusCode, value: Any) -> Value:
        severity = status.value >> 30
        if severity != GOOD and not (severity == UNCERTAIN and self.config.keeps_uncertain):
            return self.gap(name, f"its status is {status.name} ({status.value:#010x})")
        if isinstance(value, ua.LocalizedText):
            value = value.Text
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            return self.gap(name, f"its value is {value}")
        if not isinstance(value, (int, float, str)):
            return self.gap(name, f"it is a {type(value).__name__}, and not one number or text")
        self.log.state(f"{self.config.name}.{name}", "has a value again", is_usual=True)
        return value if isinstance(value, str) else float(value)

    def gap(self, name: str, reason: str) -> Value:
        self.log.state(f"{self.config.name}.{name}", f"a gap, since {reason}")
        return None

    async def connect(self) -> None:
        """Reads the files each time, so that one that has been mended is used at once."""
        config, client = self.config, self.client
        if config.login:
            client.set_user(config.login.username)
            client.set_password(config.login.password_file.read_text("utf-8-sig").rstrip("\r\n"))
        if not config.security:
            return await client.connect()
        policy, certificate, private_key, server_certificate = config.security
        own = await read_certificate(certificate)
        names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        # Servers refuse a client whose URI is not the one in its certificate.
        for uri in names.get_values_for_type(x509.UniformResourceIdentifier):
            client.application_uri = uri
        pinned = (await read_certificate(server_certificate)).public_bytes(Encoding.DER)
        await client.set_security(
            getattr(security_policies, f"SecurityPolicy{policy}"),
            certificate,
            private_key,
            server_certificate=pinned,
            mode=ua.MessageSecurityMode.SignAndEncrypt,
        )
        try:
            await client.connect()
        except Exception:
            # A server that cannot decrypt the greeting just hangs up. Find out what to tell the user.
            endpoints = await Client(config.url, config.timeout).connect_and_get_server_endpoints()
            suffix = "#" + policy.lower()
            shown = [
                each.ServerCertificate or b""
                for each in endpoints
                if each.SecurityMode == ua.MessageSecurityMode.SignAndEncrypt
                and (each.SecurityPolicyUri or "").replace("_", "").lower().endswith(suffix)
            ]
            if not shown:
                raise ConnectionError(f"it does not offer {policy} with SignAndEncrypt") from None
            if not any(chain.startswith(pinned) for chain in shown):
                raise ConnectionError(
                    f"its certificate is not {server_certificate}, "
                    f"but has the SHA-256 fingerprint {hashlib.sha256(shown[0]).hexdigest()}"
                ) from None
            raise


async def bridge(config: Config) -> None:
    log = Log()
    tanhd = Tanhd(config, log)
    while True:
        session = Session(config, log)
        try:
            await session.run(tanhd)
        except FAILURES as error:
            log.state("server", f"no values from {config.url}: {describe(error)}")
            await tanhd.write(dict.fromkeys(config.nodes))
        with contextlib.suppress(*FAILURES):
            await session.client.disconnect()
        await asyncio.sleep(RETRY_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description="Copies values from an OPC UA server into tanhd.")
    parser.add_argument("config", type=Path)
    parser.add_argument("--verbose", action="store_true", help="print asyncua's own log too")
    arguments = parser.parse_args()
    try:
        config = read_config(arguments.config)
    except (OSError, ValueError) as error:
        parser.exit(2, f"{arguments.config}: {error}\n")
    logging.basicConfig(level=logging.INFO if arguments.verbose else logging.CRITICAL)
    # Ctrl-C ends it at once, as SIGTERM does. There is nothing to save, and a tidy stop can hang.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(bridge(config))


if __name__ == "__main__":
    main()
