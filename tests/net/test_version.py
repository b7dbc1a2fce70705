"""Processes whose messages differ must refuse each other in the handshake."""

import zlib

from madlinq.net import auth, messages, wire


def test_the_protocol_version_rises_when_the_messages_change():
    layout = [
        (name, list(kind.__match_args__))
        for name, kind in sorted(vars(messages).items())
        if isinstance(kind, type) and kind in wire._BY_CLASS
    ]
    found = auth.PROTOCOL_VERSION, zlib.crc32(repr(layout).encode())
    assert found == (7, 3765638821), "raise PROTOCOL_VERSION, then put both numbers here"
