"""Reads the fields of messages."""

from typing import Any

from google.protobuf.message import Message


def field_or_none(message: Message, name: str) -> Any:
    """An optional field's value. Protobuf itself would give 0 for one that is absent."""
    return getattr(message, name) if message.HasField(name) else None
