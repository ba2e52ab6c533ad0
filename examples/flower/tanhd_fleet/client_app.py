"""Runs on each box, and passes model files between Flower and the box's daemon.

A failure goes back as text, so that the run's log can show it beside the box's name.
"""

from __future__ import annotations

import socket
from typing import cast

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

import tanhd

app = ClientApp()


def connect(context: Context) -> tanhd.Client:
    path = context.node_config.get("socket")
    return tanhd.Client(None if path is None else str(path))


@app.query("collect")
def collect(message: Message, context: Context) -> Message:
    """Replies with the box's name, and the file of its own model if it has one."""
    box = ConfigRecord({"name": str(context.node_config.get("name", socket.gethostname()))})
    try:
        with connect(context) as daemon:
            box["file"] = daemon.get_model(str(context.run_config["model"])).data
    except tanhd.NotTrained:
        pass
    except tanhd.Error as error:
        box["error"] = str(error)
    return Message(RecordDict({"reply": box}), reply_to=message)


@app.query("offer")
def offer(message: Message, context: Context) -> Message:
    """Offers each peer's file to the daemon. Replies with the reason for each that it refused."""
    refused = ConfigRecord()
    for peer, file in message.content.config_records["request"].items():
        try:
            with connect(context) as daemon:
                daemon.offer(str(context.run_config["model"]), peer, cast(bytes, file))
        except tanhd.Error as error:
            refused[peer] = str(error)
    return Message(RecordDict({"reply": refused}), reply_to=message)
