"""Processes whose messages differ must refuse each other in the handshake."""

import dataclasses
import zlib

from madlinq.net import auth, messages


def test_the_protocol_version_rises_when_the_messages_change():
    layout = [
        (name, [field.name for field in dataclasses.fields(kind)])
        for name, kind in sorted(vars(messages).items())
        if dataclasses.is_dataclass(kind)
    ]
    found = auth.PROTOCOL_VERSION, zlib.crc32(repr(layout).encode())
    assert found == (7, 3765638821), "raise PROTOCOL_VERSION, then put both numbers here"
