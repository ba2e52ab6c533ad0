"""Reads the bridge's configuration. opcua.conf is an example, and docs/opcua.md has the keys."""

from __future__ import annotations

import configparser
import re
from pathlib import Path
from typing import NamedTuple

from asyncua import ua
from asyncua.ua.uaerrors import UaError

POLICIES = ("Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss")
UNITS = {"ms": 0.001, "s": 1, "m": 60}
COMMENT = re.compile(r"[ \t](;|#[ \t]).*")  # As in tanhd.ini, so "Pump #1" is a name.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
LONGEST_CHANNEL = 512  # In bytes, as tanhd has it.


class Security(NamedTuple):
    policy: str
    certificate: Path
    private_key: Path
    server_certificate: Path


class Login(NamedTuple):
    username: str
    password_file: Path


class Config(NamedTuple):
    url: str
    name: str
    socket: Path
    every: float  # Seconds.
    timeout: float  # Seconds.
    keeps_uncertain: bool
    security: Security | None
    login: Login | None
    nodes: dict[str, tuple[str, str]]  # By name: a namespace's URI, and an identifier in it.


class Parser(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr  # Names keep their case.


def read_config(path: Path) -> Config:
    """Raises OSError, or ValueError with what to mend."""
    parser = Parser(delimiters="=", interpolation=None)
    try:
        parser.read_string(COMMENT.sub("", path.read_text("utf-8-sig")), path.name)
        keys = {key.lower(): value for key, value in parser.items("bridge")}
    except configparser.Error as error:
        raise ValueError(error) from None

    def take(key: str, default: str = "") -> str:
        value = keys.pop(key, default)
        if not value:
            raise ValueError(f"[bridge] needs {key}")
        return value

    def choice(key: str, choices: tuple[str, ...], default: str = "") -> str:
        value = take(key, default)
        for each in choices:
            if each.lower() == value.lower().replace("_", ""):
                return each
        raise ValueError(f"{key} is {value}; expected one of {', '.join(choices)}")

    def seconds(key: str, default: str) -> float:
        value = take(key, default)
        match = re.fullmatch(r"(\d*\.?\d+) *(ms|s|m)", value.lower())
        if not match or float(match[1]) == 0:
            raise ValueError(f"{key} is {value}; expected a time such as 250ms, 5s or 1m")
        return float(match[1]) * UNITS[match[2]]

    def file(key: str) -> Path:
        return path.parent / take(key)

    url, name = take("url"), take("name", "opcua")
    if not re.fullmatch(r"opc\.tcp://[^@/\s]+:\d+(/.*)?", url):
        raise ValueError("url must be like opc.tcp://192.0.2.10:4840, with no quotes or user")
    policy = choice("security", ("none", *POLICIES))
    config = Config(
        url,
        name,
        path.parent / take("socket", "/run/tanhd/tanhd.sock"),
        seconds("every", "1s"),
        seconds("timeout", "5s"),
        choice("uncertain", ("gap", "keep"), "gap") == "keep",
        None if policy == "none" else Security(policy, *map(file, Security._fields[1:])),
        Login(take("username"), file("password_file")) if "username" in keys else None,
        read_nodes(parser, name),
    )
    if keys:
        raise ValueError(f"[bridge] has {', '.join(keys)}, which is unknown or has no effect here")
    return config


def read_nodes(parser: Parser, prefix: str) -> dict[str, tuple[str, str]]:
    nodes: dict[str, tuple[str, str]] = {}
    channels = set()
    for section in parser.sections():
        if section == "bridge":
            continue
        kind, _, uri = section.partition(" ")
        if kind.lower() != "nodes" or not uri.strip():
            raise ValueError(f"[{section}] is unknown; expected [bridge] or [nodes URI]")
        for name, identifier in parser.items(section):
            channel = f"{prefix}.{name}"
            # Line protocol has no escape for these.
            if prefix[0] == "#" or "\\" in (prefix[-1], name[-1]) or CONTROL.search(channel):
                raise ValueError(f"{channel!r} has a leading #, a last \\ or a control character")
            if len(channel.encode()) > LONGEST_CHANNEL:
                raise ValueError(f"{channel} has over {LONGEST_CHANNEL} bytes")
            if (key := b" ".join(channel.encode().lower().split())) in channels:
                raise ValueError(f"two nodes are called {name}")
            if not is_identifier(identifier):
                raise ValueError(
                    f"{name} is {identifier!r}; expected an identifier such as s=Pump.Flow or "
                    "i=1001, without ns=, since the section names the namespace"
                )
            channels.add(key)
            nodes[name] = uri.strip(), identifier
    if not nodes:
        raise ValueError("there is no node; list them in a [nodes URI] section")
    return nodes


def is_identifier(text: str) -> bool:
    try:
        ua.NodeId.from_string(text)
    except UaError:
        return False
    return re.fullmatch(r"i=\d+|[sgb]=.+", text) is not None
