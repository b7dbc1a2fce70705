import dataclasses
import pickle
import random
import struct
import subprocess
import sys
import threading
import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_64_intdigest as xxh3

from madlinq.net import frames
from madlinq.net.frames import Decoder, FrameError, encode
from madlinq.net.messages import Join, NodeInfo
from madlinq.net.wire import Message, Opaque, shared
from tests.net.damage import frame, prefix
from tests.strategies import examples


class FramesPair(Message):
    left: object
    right: object = None


class FramesOne(Message):
    only: object


class FramesNone(Message):
    pass


def round_trip(value):
    (result,) = Decoder().feed(frame(value))
    return result


def forge(packed, *buffers):
    """A frame with good checksums around any content."""
    header = struct.pack(f"<{len(buffers)}Q", *map(len, buffers)) + packed
    body = b"".join(buffers)
    return prefix(len(header), len(buffers), len(body), xxh3(header), xxh3(body)) + header + body


def tag(name):
    return msgpack.ExtType(0, name.encode())


integers = st.integers() | st.integers(-(1 << 300), 1 << 300)
keys = integers | st.text() | st.tuples(integers, st.text())
values = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False) | st.binary() | keys,
    lambda inner: (
        st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(keys, inner, max_size=3)
        | st.builds(FramesPair, inner, inner)
        | st.builds(FramesOne, inner)
        | st.builds(FramesNone)
    ),
    max_leaves=10,
)


@examples(100)
@given(values)
def test_values_round_trip(value):
    assert repr(round_trip(value)) == repr(value)


def test_edge_values():
    edges = (2**63, 2**64 - 1, 2**64, -(2**63) - 1, 1 << 100_000, "\udcff", 1 - 2j)
    assert round_trip(edges) == edges
    scalars = [np.int64(3), np.float32(0.5), np.True_, np.complex64(1j), [1]]
    assert repr(round_trip(scalars)) == "(3, 0.5, True, 1j, (1,))"


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", ">i4", "f2", "f4", "f8", "c16"])
def test_arrays_arrive_fit_for_blas(dtype):
    base = (np.arange(60_000) % 7).astype(dtype).reshape(200, 300)
    base.flags.writeable = False
    sent = (base, base.T, base[::3, 1::2], base[:0], base[:, :0], base[1, 1, ...], base[:, 2])
    for got, want in zip(round_trip(FramesOne(sent)).only, sent, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
        assert got.flags.writeable and got.flags.c_contiguous
        assert got.size == 0 or got.ctypes.data % 64 == 0


def test_long_arrays_are_not_copied():
    array = np.arange(100_000.0)
    head, body = encode(array)
    assert np.shares_memory(np.asarray(body), array)
    decoder = Decoder()
    assert decoder.feed(head) == [] and decoder.mid_frame
    target = decoder.get_buffer()
    target[:] = body
    (got,) = decoder.buffer_updated(len(body))
    assert np.shares_memory(np.asarray(target), got) and not decoder.mid_frame


@pytest.mark.parametrize("value", [{1}, object(), np.array(["a"]), np.array([None])])
def test_other_types_are_refused(value):
    with pytest.raises(TypeError, match="cannot hold"):
        encode(FramesOne(value))


def test_two_messages_cannot_have_one_name():
    with pytest.raises(TypeError, match="already has"):
        type("FramesOne", (Message,), {"__module__": "elsewhere"})


@pytest.mark.parametrize("wrong", [{"pid": "1"}, {"name": None}, {"memory": 0.5}])
def test_the_types_inside_a_greeting_are_checked(wrong):
    info = NodeInfo("a", "b", 1, 1, 1 << 70)
    join = Join(info, "", (((1 << 100, -1, 0, 0), None),))
    assert round_trip(join) == join
    with pytest.raises(FrameError, match=next(iter(wrong))):
        round_trip(Join(dataclasses.replace(info, **wrong), "", ()))


def test_opaque_is_forwarded_sealed_and_opened_once(monkeypatch):
    def double(x):
        return 2 * x

    original, loads, calls = Opaque(double), pickle.loads, []
    monkeypatch.setattr(pickle, "loads", lambda data: calls.append(1) or loads(data))
    assert original.open() is double and original.seal() is original.seal()
    forwarded = round_trip(round_trip(original))
    assert not calls
    threads = [threading.Thread(target=forwarded.open) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert forwarded.open()(4) == 8 and len(calls) == 1


def test_imports_stay_light():
    code = "import sys, madlinq.net.wire; sys.exit(bool({'scipy', 'cloudpickle'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("seed", range(10))
def test_any_chunking_gives_the_same_messages(seed):
    rng = random.Random(seed)
    sizes = [0, 1, 100, 16_383, 16_384, 70_000]
    sent = [
        FramesPair(
            rng.randbytes(rng.choice(sizes)),
            [
                np.frombuffer(rng.randbytes(rng.choice(sizes)), "u1")
                for _ in range(rng.randrange(3))
            ],
        )
        for _ in range(40)
    ]
    stream, decoder, got, at = b"".join(map(frame, sent)), Decoder(), [], 0
    while at < len(stream):
        step = rng.choice([1, 7, 39, 41, 5000, 100_000])
        got += decoder.feed(stream[at : at + step])
        at += step
    assert b"".join(map(frame, got)) == stream and not decoder.mid_frame


@pytest.mark.parametrize("value", [FramesOne(1), FramesPair("x", np.arange(4.0))])
def test_every_flipped_bit_and_truncation_is_noticed(value):
    good = frame(value)
    for bit in range(8 * len(good)):
        bad = bytearray(good)
        bad[bit // 8] ^= 1 << bit % 8
        with pytest.raises(FrameError, match="checksum"):
            Decoder().feed(bad)
    for size in range(1, len(good)):
        decoder = Decoder()
        assert decoder.feed(good[:size]) == [] and decoder.mid_frame


def test_garbage_loses_the_stream():
    rng = random.Random(0)
    for _ in range(200):
        decoder = Decoder()
        for data in (rng.randbytes(rng.randrange(40, 400)), frame(1)):
            with pytest.raises(FrameError):
                decoder.feed(data)


def test_garbage_under_good_checksums_raises_nothing_else():
    rng, refused = random.Random(0), 0
    good = msgpack.packb({tag("FramesPair"): [{"a": 1}, {tag("#"): ["<f8", [1]]}]})
    assert Decoder().feed(forge(good, bytes(8)))[0].left == {"a": 1}
    for _ in range(2000):
        bad = bytearray(good)
        bad[rng.randrange(len(bad))] = rng.randrange(256)
        try:
            Decoder().feed(forge(bytes(bad), bytes(8)))
        except FrameError:
            refused += 1
    assert refused > 1000


@pytest.mark.parametrize(
    "data",
    [
        prefix(frames.MAX_HEADER_BYTES + 1, 0, 0, 0, 0),
        prefix(8, frames.MAX_BUFFERS + 1, 0, 0, 0),
        prefix(8, 1, frames.MAX_BODY_BYTES + 1, 0, 0),
        prefix(8, 1, 1, xxh3(struct.pack("<Q", 1 << 30)), 0) + struct.pack("<Q", 1 << 30),
        forge(b""),
        forge(b"\x91" * 5000 + b"\x00"),
        forge(b"\xdd\x7f\xff\xff\xff"),
        forge(msgpack.packb({tag("Unheard"): []})),
        forge(msgpack.packb({tag("FramesOne"): [1, 2]})),
        forge(msgpack.packb([tag("FramesOne")])),
        forge(msgpack.packb({tag("#"): ["O", [1]]}), bytes(8)),
        forge(msgpack.packb({tag("#"): ["<f8", [2]]}), bytes(8)),
        forge(msgpack.packb({tag("#"): ["<f8", [1]]})),
        forge(msgpack.packb(1), bytes(8)),
    ],
    ids=lambda data: f"{xxh3(data):x}",
)
def test_oversized_and_malformed_frames_are_refused_cheaply(data):
    tracemalloc.start()
    try:
        with pytest.raises(FrameError):
            Decoder().feed(data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_the_sender_keeps_to_the_caps(monkeypatch):
    monkeypatch.setattr(frames, "MAX_BODY_BYTES", 100)
    with pytest.raises(FrameError, match="cap of 100"):
        encode(np.zeros(13))


@shared
class FramesShared(Message):
    value: object


def test_a_shared_object_travels_once_and_arrives_as_one():
    a, b = FramesShared(Opaque("a")), FramesShared(np.arange(3))
    pieces = encode(FramesPair((a, b, a), FramesPair(b, a)))
    assert len(pieces) == 3
    (got,) = Decoder().feed(b"".join(pieces))
    assert got.left[0] is got.left[2] is got.right.right and got.left[0].value.open() == "a"
    assert got.left[1] is got.right.left and got.left[1].value.tolist() == [0, 1, 2]
