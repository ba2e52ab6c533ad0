"""Runs beside the SuperLink: collects each box's model file, and offers each box some of the others.

It never opens a file. Each daemon checks what it is offered, and decides how much to borrow.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from typing import Iterable, Mapping

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp

MOST_PEERS = 32  # That a model keeps.
LARGEST_FILE = 1_000_000  # In bytes. A daemon would refuse more, so it is not sent round.

app = ServerApp()


def report(who: str, what: str) -> None:
    """Names and reasons come from the boxes, and must not forge a line."""
    print("".join(c if c.isprintable() else "?" for c in f"{who}: {what}"))


def choose_peers(box: str, others: Iterable[str], count: int) -> list[str]:
    """Rendezvous hashing: each box has its own fixed order of all others. So each run renews the
    files that a box has already, and every model is lent about equally often."""
    return sorted(others, key=lambda peer: hashlib.sha256(f"{box}/{peer}".encode()).digest())[
        :count
    ]


def ask(
    grid: Grid, action: str, requests: Mapping[int, ConfigRecord], timeout: float
) -> dict[int, ConfigRecord | str]:
    """Gives each node's reply, or the reason why there is none."""
    messages = [
        Message(RecordDict({"request": request}), node, f"query.{action}")
        for node, request in requests.items()
    ]
    replies: dict[int, ConfigRecord | str] = dict.fromkeys(requests, f"no reply in {timeout:g} s")
    received = list(grid.send_and_receive(messages, timeout=timeout))
    # The SuperLink answers for a node that is gone, so a reply's sender need not be the node.
    nodes = {each.metadata.message_id: each.metadata.dst_node_id for each in messages}
    for reply in received:
        node = nodes[reply.metadata.reply_to_message_id]
        if reply.has_error():
            replies[node] = reply.error.reason or f"Flower's error {reply.error.code}"
        else:
            replies[node] = reply.content.config_records.get("reply", "its reply is empty")
    return replies


def collect(grid: Grid, timeout: float) -> tuple[dict[int, str], dict[str, bytes]]:
    """Gives the name of each node whose daemon works, and the files by name."""
    requests = {node: ConfigRecord() for node in grid.get_node_ids()}
    boxes: dict[int, str] = {}
    files: dict[str, bytes] = {}
    for node, reply in ask(grid, "collect", requests, timeout).items():
        if isinstance(reply, str):
            report(f"node {node}", f"left out: {reply}")
            continue
        name, file = str(reply.get("name", node)), reply.get("file")
        if "error" in reply:
            report(name, f"left out: {reply['error']!s}")
            continue
        boxes[node] = name
        if not isinstance(file, bytes):
            report(name, "has no version yet, so it only receives")
        elif len(file) > LARGEST_FILE:
            report(name, f"its file has over {LARGEST_FILE:,} bytes, so it only receives")
        else:
            files[name] = file

    # A daemon takes names that differ only in case for one peer.
    counts = Counter(name.lower() for name in boxes.values())
    for node, name in boxes.items():
        if counts[name.lower()] > 1:
            report(name, f"node {node} is not the only one of that name, so it only receives")
            files.pop(name, None)
    return boxes, files


@app.main()
def exchange(grid: Grid, context: Context) -> None:
    peers, timeout = int(context.run_config["peers"]), float(context.run_config["timeout"])
    if not 1 <= peers <= MOST_PEERS:
        raise ValueError(f"peers is {peers}; expected 1 to {MOST_PEERS}")
    boxes, files = collect(grid, timeout)

    # Flower does not list a node that has been away for a while.
    expected = {name.strip() for name in str(context.run_config["expect"]).split(",")} - {""}
    present = {name.lower() for name in boxes.values()}
    for name in sorted(expected):
        if name.lower() not in present:
            report(name, "is expected, but takes no part")

    offers = {
        node: ConfigRecord({peer: files[peer] for peer in chosen})
        for node, name in boxes.items()
        if (chosen := choose_peers(name, files.keys() - {name}, peers))
    }
    served = 0
    for node, refused in ask(grid, "offer", offers, timeout).items():
        if isinstance(refused, str):
            report(boxes[node], f"may have missed its files: {refused}")
            continue
        for peer, reason in refused.items():
            report(boxes[node], f"refused the file of {peer}: {reason!s}")
        taken = len(offers[node]) - len(refused)
        report(boxes[node], f"took {taken} of {len(offers[node])} files")
        served += taken > 0
    report("Done", f"{len(boxes)} took part, {len(files)} gave a file, and {served} took files")
