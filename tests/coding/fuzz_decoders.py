"""Feed the decoders damaged data whose checksums are valid, so that it reaches the kernels.

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python tests/coding/fuzz_decoders.py ROUNDS SEED
"""

import collections
import random
import sys

import numpy as np
from reference_format import MAGIC, encode_varints, read_bodies, write_frames

from infobits._core.validation import as_readonly_view
from infobits._kernels.coding import frequencies, huffman, symbols
from infobits.coding import AnsDecoder, HuffmanCode, ans_decode, ans_encode, compress, decompress

MAX_SIZE = 1 << 18


def verify_bounds_checks():
    """Overrun an index, a word and a vector, each within a larger array in case checks are off."""
    buffer, codes, slots = (
        np.zeros(64, np.int64),
        as_readonly_view(np.full(1, 9, "u1")),
        np.ones(9, "u8"),
    )
    short_out = np.zeros(64, "u1")[32:35]
    overruns = [
        lambda: symbols.sum_gathered_values(codes, buffer[:4]),
        lambda: huffman.encode_slices(
            codes, np.ones(16, "u8"), np.ones(16, "u2"), None, short_out, buffer[:1]
        ),
        lambda: frequencies.compute_row_intervals(
            as_readonly_view(np.ones(64)[:12]), 16, codes, slots, slots
        ),
    ]
    for overrun in overruns:
        try:
            overrun()
        except IndexError:
            continue
        raise SystemExit("bounds checks are off")


def decode_stepwise(data, rows):
    decoder = AnsDecoder(data, max_size=MAX_SIZE)
    parts = [decoder.decode(rows[:3]), decoder.decode(rows[3:])]
    if decoder.remaining:
        raise ValueError("symbols remain")
    return np.concatenate(parts)


def iter_samples():
    rng = np.random.default_rng(0)
    skewed = (rng.geometric(0.3, 6001) - 1).astype("u1")
    for method in ("ans", "huffman"):
        wide = (rng.zipf(1.3, 5000) % 700 - 5).astype("i2")
        for values in (skewed, skewed[:200].tobytes(), b"k" * 99, rng.bytes(20), wide):
            yield compress(values, method), lambda data: decompress(data, max_size=MAX_SIZE)
    weights = rng.normal(0, 30, 17_013).astype("i1")
    assert read_bodies(compress(weights))[1][0] == 3
    yield compress(weights), lambda data: decompress(data, max_size=MAX_SIZE)
    for code, message in [
        (HuffmanCode(0.5 ** np.arange(90)), np.r_[skewed, 70:90]),
        (HuffmanCode({"k": 1}), "k" * 5000),
        (HuffmanCode({"a": 1, "é": 2, None: 1}), ["a", None, "é"] * 9),
    ]:
        yield code.encode(message), lambda data, code=code: code.decode(data, max_size=MAX_SIZE)
    message = skewed[:100] % 2
    for axes in ((), (1,) * 15):  # so many axes rule out the short form
        rows = [rng.random((*axes, 100, classes)) for classes in (3, 1100)]
        for p in ([1, 1, 0], 0.7 ** np.arange(200), *rows):
            data = ans_encode(message.reshape(*axes, -1), p)
            yield data, lambda data, p=p: ans_decode(data, p, max_size=MAX_SIZE)
        yield data, lambda data, p=p: decode_stepwise(data, p.reshape(100, -1))


def corrupt_bodies(bodies, rng):
    k = rng.randrange(len(bodies)) if rng.random() < 0.3 else -1
    body = bytearray(bodies[k])
    index = rng.randrange(min(len(body), rng.choice([12, 60, 10**6])) + 1)
    match rng.randrange(8):
        case 0 | 1 | 2 if index < len(body):
            body[index] ^= 1 << rng.randrange(8)
        case 3:
            del body[index : index + rng.choice([1, 2, 9, 10**6])]
        case 4:
            body[index:index] = rng.randbytes(rng.randrange(1, 10))
        case 5:
            body[index : index + 1] = encode_varints(2 ** rng.randrange(66) - rng.randrange(2))
        case 6:
            body[index:] = rng.choice([b"\0", b"\xff"]) * (len(body) - index)
        case _:
            bodies.insert(rng.randrange(len(bodies) + 1), bodies[k])
            return
    bodies[k] = bytes(body)


def main(rounds, seed):
    verify_bounds_checks()
    rng, outcomes = random.Random(seed), collections.Counter()
    cases = [
        (read_bodies(data), write_frames, decode, decode(data))
        if data.startswith(MAGIC)
        else ([data], b"".join, decode, decode(data))
        for data, decode in iter_samples()
    ]
    for _ in range(rounds):
        original, serialize, decode, expected = rng.choice(cases)
        bodies = list(original)
        for _ in range(rng.choice([1, 1, 2, 4])):
            corrupt_bodies(bodies, rng)
        try:
            result = decode(serialize(bodies))
        except ValueError as error:
            assert any(x in str(error) for x in ("the data", "wrong model", "symbols")), error
            outcomes["rejected"] += 1
            continue
        # A new header, a stored block or a repeated block can be valid data in its own right.
        if len(original) == 1 or (bodies[0] == original[0] and len(bodies) == 2 and bodies[1][0]):
            assert np.array_equal(result, expected), bodies
        outcomes["decoded"] += 1
    print(dict(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
