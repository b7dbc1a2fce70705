"""Seeded ways to spoil a stream of frames."""

import struct

import numpy as np
from xxhash import xxh3_64_intdigest as xxh3

from madlinq.net import frames
from madlinq.net import messages as m
from madlinq.net.wire import Opaque


def prefix(*fields):
    packed = struct.pack("<IIQQQ", *fields)
    return packed + struct.pack("<Q", xxh3(packed))


def frame(value):
    return b"".join(frames.encode(value))


def sample(rng):
    """A frame that does no harm where it is not expected."""
    key = tuple(rng.randrange(100) for _ in range(4))
    block = np.frombuffer(rng.randbytes(8 * rng.choice([0, 1, 3000, 20_000])))
    return frame(
        rng.choice([m.Heartbeat(), m.Push(key, block, None), m.Define(1, Opaque(rng.random()))])
    )


def truncated(rng, good):
    return good[: rng.randrange(1, len(good))]


def flipped(rng, good):
    bad = bytearray(good)
    for at in rng.sample(range(len(bad)), rng.randint(1, 4)):
        bad[at] ^= rng.randrange(1, 256)
    return bytes(bad)


def noise(rng, good):
    return rng.randbytes(rng.choice([80, 1000, 100_000]))


def oversized(rng, good):
    sizes = [8, 0, 0]
    which = rng.randrange(3)
    cap = (frames.MAX_HEADER_BYTES, frames.MAX_BUFFERS, frames.MAX_BODY_BYTES)[which]
    sizes[which] = rng.randrange(cap + 1, 1 << (64 if which == 2 else 32))
    return prefix(*sizes, 0, 0) + good


def promised(rng, good):
    """As large as the caps allow, of which little ever comes."""
    header = struct.pack("<Q", frames.MAX_BODY_BYTES) + b"\xc0"
    body = prefix(len(header), 1, frames.MAX_BODY_BYTES, xxh3(header), 0) + header
    return rng.choice([body, prefix(frames.MAX_HEADER_BYTES, 0, 0, 0, 0)]) + good


def nested(rng, good):
    header = rng.choice([b"\x91", b"\x81\x00"]) * rng.randrange(1025, 50_000) + b"\x00"
    return prefix(len(header), 0, 0, xxh3(header), xxh3(b"")) + header


REFUSED = (flipped, noise, oversized, nested)
UNFINISHED = (truncated, promised)
