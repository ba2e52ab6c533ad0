"""Like machines, their models, and what a box of a fleet puts on its broker."""

import base64
import json
import random
import struct
import zlib

from harness import HOUR, QUICK_MODEL, START, plant_values, run, write_table

MODEL = QUICK_MODEL + "retrain_every = never\n"


def machine_rows(count, first=0, gain=1, offset=0, noise=0.05, seed=0):
    """For a write request: hourly samples of a machine whose label may be scaled or shifted."""
    scatter = random.Random(f"{seed} {first}")
    rows = []
    for i in range(first, first + count):
        values = plant_values(i)
        values["y"] = gain * values["y"] + offset + scatter.gauss(0, noise)
        rows.append({"time": START + i * HOUR, "values": values})
    return rows


def fit_peer(folder, config=MODEL, rows=None, **machine):
    """The bytes of a model that has learned such a machine."""
    rows = rows or machine_rows(400, **machine)
    write_table(folder / "peer.csv", [{"time": row["time"], **row["values"]} for row in rows])
    (folder / "peer.ini").write_text(config)
    arguments = ["-c", "peer.ini", "y", "peer.csv", "-o", "peer.safetensors"]
    run("tanhctl", "fit", *arguments, "--set", f"seed={machine.get('seed', 0)}", cwd=folder)
    return (folder / "peer.safetensors").read_bytes()


def offer(daemon, peer, file):
    return daemon.client.call("offer", model="y", peer=peer, data=base64.b64encode(file).decode())


def peers_of(daemon):
    return {each["peer"]: each for each in daemon.model("y")["peers"]}


def edit_note(file, key, change):
    """The same file with a changed note, and a checksum that fits."""
    (length,) = struct.unpack_from("<Q", file)
    header = json.loads(file[8 : 8 + length])
    notes = header["__metadata__"]

    def sum_of_note():
        return zlib.crc32(f"{key}\0{notes[key]}\0".encode())

    checksum = int(notes["checksum"].removeprefix("crc32:"), 16) ^ sum_of_note()
    note = json.loads(notes[key])
    change(note)
    notes[key] = json.dumps(note)
    notes["checksum"] = f"crc32:{checksum ^ sum_of_note():08x}"
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + file[8 + length :]


def card_topic(box, prefix="pumps/y"):
    """As docs/fleets.md gives it."""
    value = 2166136261
    for byte in box.lower().encode():
        value = (value ^ byte) * 16777619 % 2**32
    value = (value ^ value >> 16) * 0x85EBCA6B % 2**32
    value = (value ^ value >> 13) * 0xC2B2AE35 % 2**32
    return "/".join([prefix, *(str(value >> shift & 3) for shift in range(30, 18, -2)), box])


def box_messages(box, file):
    return [
        (f"pumps/y/file/{box}", file),
        (card_topic(box), {"crc32": zlib.crc32(file), "bytes": len(file)}),
    ]
