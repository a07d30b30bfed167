"""Protobuf messages inside a task's JSON payload or result."""

import base64

from google.protobuf.message import Message


def pack(message: Message) -> str:
    return base64.b64encode(message.SerializeToString()).decode()


def unpack[M: Message](kind: type[M], text: str) -> M:
    return kind.FromString(base64.b64decode(text))
