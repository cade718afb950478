"""A slow reader of the stored format, written from docs/format.md, and a writer of its frames."""

import bisect
import io
import itertools
import math
import struct
import zlib

MAGIC = b"\x89IBZ"
ITEM_SIZES = [1, None, None, 1, 1, 1, *[2, 2, 4, 4, 8, 8] * 2]


def encode_varints(*numbers):
    def encode_varint(n):
        return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + encode_varint(n // 128)

    return b"".join(map(encode_varint, numbers))


def read_varint(stream):
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * read_varint(stream)


def write_frames(bodies, version=1):
    """Write any bodies with valid checksums."""
    out = chained = MAGIC + bytes([version])
    for k, body in enumerate(bodies, 1):
        fields = struct.pack("<II", len(body) + (k == len(bodies)) * 2**31, zlib.crc32(body))
        chained += fields
        out += fields + struct.pack("<I", zlib.crc32(chained)) + body
    return out


def read_bodies(data):
    stream, bodies = io.BytesIO(data[5:]), []
    while prefix := stream.read(12):
        bodies.append(stream.read(struct.unpack_from("<I", prefix)[0] % 2**31))
    assert write_frames(bodies, data[4]) == data
    return bodies


def to_bit_string(data):
    return "".join(f"{byte:08b}" for byte in data)


def encode_gamma(*numbers):
    bits = "".join("0" * (n.bit_length() - 1) + f"{n:b}" for n in numbers)
    return bytes(int(bits[k : k + 8].ljust(8, "0"), 2) for k in range(0, len(bits), 8))


def read_gamma(data, count):
    bits, at, numbers = to_bit_string(data), 0, []
    for _ in range(count):
        one = bits.index("1", at)
        at = 2 * one - at + 1
        numbers.append(int(bits[one:at], 2))
    return numbers


def compute_frequencies(weights):
    def sum_weights(weights):
        s = [0.0] * 8
        for i, weight in enumerate(weights):
            s[i % 8] += weight
        return ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]))

    weights = [float(weight) for weight in weights]
    factor = (
        2.0**600
        if sum_weights(weights) < 2.0**-512
        else 2.0**-600
        if sum_weights(weights) > 2.0**512
        else 1
    )
    weights = [weight * factor for weight in weights]
    scale = (2**44 - 2 * len(weights)) / sum_weights(weights)
    return [round(weight * scale) + 1 for weight in weights]


def compute_slot_edges(weights):
    return [0, *itertools.accumulate(compute_frequencies(weights))]


def decode_ans(payload, rows_of_edges):
    states, rest, items = list(struct.unpack_from(">4Q", payload)), iter(payload[32:]), []
    for j, edges in enumerate(rows_of_edges):
        high, slot = divmod(states[j % 4], 2**44)
        i = bisect.bisect(edges, slot) - 1
        x = (edges[i + 1] - edges[i]) * high + slot - edges[i]
        while x < 2**56:
            x = 256 * x + next(rest)
        states[j % 4] = x
        items.append(i)
    assert states == [2**56] * 4 and not list(rest)
    return items


def decode_vector_ans(payload, roots, count):
    slots, remaining_weight = [], sum(root**2 for root in roots.values())
    for root, value in sorted((root, value) for value, root in roots.items()):
        frequency = (2 * root**2 * (2**15 - len(slots)) // remaining_weight + 1) // 2 or 1
        slots += [(value, frequency, offset) for offset in range(frequency)]
        remaining_weight -= root**2
    states, tail = list(struct.unpack_from("<32I", payload)), payload[128 : 128 + count % 32]
    words, items = struct.iter_unpack("<H", payload[128 + count % 32 :]), []
    for j in range(count - count % 32 - 64):
        high, slot = divmod(states[j % 32], 2**15)
        value, frequency, offset = slots[slot]
        x = frequency * high + offset
        states[j % 32] = x if x >= 2**16 else 2**16 * x + next(words)[0]
        items.append(value)
    assert not list(words)
    return [*items, *tail, *struct.pack("<32H", *(x - 2**16 for x in states))]


def exponentiate_logits(logits):
    def compute_weight(logit):
        t = max((logit - max(logits)) * 1.4426950408889634, -1000.0)
        y, total = (t - round(t)) * 0.6931471805599453, 1 / math.factorial(7)
        for j in reversed(range(7)):
            total = total * y + 1 / math.factorial(j)
        return 0.0 if logit == -math.inf else math.ldexp(total, round(t))

    return [compute_weight(logit) for logit in logits]


def decode_short_message(data, rows_of_edges, model):
    """Decode a one-dimensional message with at most 256 outcomes."""
    stream = io.BytesIO(data[1:])
    assert data[0] == 0xE0 + 11 and read_varint(stream) == len(rows_of_edges)
    prefix, checksum = data[: 1 + stream.tell()], int.from_bytes(stream.read(3), "little")
    payload = io.BytesIO(stream.read() + bytes(7))
    x, width, items = int.from_bytes(payload.read(8)), 2**64 - 1, []
    for edges in rows_of_edges:
        r = width // 2**44
        i = bisect.bisect(edges, x // r) - 1
        x, width = x - r * edges[i], r * (edges[i + 1] - edges[i])
        while width < 2**56:
            x, width = 256 * x + payload.read(1)[0], 256 * width
        items.append(i)
    assert x < 2**56 and not payload.read()
    assert zlib.crc32(bytes(items) + prefix + encode_varints(model, width)) % 2**24 == checksum
    return items


def decode_huffman(payload, lengths, count):
    book, word, previous = {}, -1, 0
    for length, i in sorted((length, i) for i, length in enumerate(lengths)):
        word, previous = (word + 1) * 2 ** (length - previous), length
        book[f"{word:0{length}b}"] = i
    stream = io.BytesIO(payload)
    streams = read_varint(stream)
    edges = [0, *(read_varint(stream) for _ in range(streams - 1)), None]
    data, items = stream.read(), []
    for start, stop in itertools.pairwise(edges):
        bits = iter(to_bit_string(data[start:stop]))
        for _ in range(min(-(-count // streams), count - len(items))):
            word = ""
            while word not in book:
                word += next(bits)
            items.append(book[word])
    return items


def parse_coded_block(body):
    stream = io.BytesIO(body)
    method, count = read_varint(stream), read_varint(stream)
    checksum = int.from_bytes(stream.read(4), "little")
    return method, count, checksum, stream.read(read_varint(stream)), stream.read()


def decompress_items(data):
    """Return the little-endian bytes of the items."""
    header, *blocks = read_bodies(data)
    size, out = ITEM_SIZES[header[1]], b""
    for body in blocks:
        if body[0] == 0:
            out += body[1:]
            continue
        method, count, checksum, table, payload = parse_coded_block(body)
        if table:
            stream = io.BytesIO(table)
            k, first = read_varint(stream), read_varint(stream)
            numbers = read_gamma(stream.read(), 2 * k - 1) if k > 1 else []
            values, parameters = (
                list(itertools.accumulate([first, *numbers[: k - 1]])),
                numbers[k - 1 :],
            )
        if k == 1:
            items = [0] * count
        elif method == 1:
            root = sum(2**height for height in parameters).bit_length() - 1
            items = decode_huffman(payload, [root - height for height in parameters], count)
        elif method == 3:
            steps = [(n - 1) // 2 if n % 2 else -(n // 2) for n in parameters]
            roots = dict(zip(values, itertools.accumulate(steps), strict=True))
            items = list(map(values.index, decode_vector_ans(payload, roots, count)))
        else:
            items = decode_ans(
                payload, [compute_slot_edges([root**2 for root in parameters])] * count
            )
        raw = b"".join((values[i] % 256**size).to_bytes(size, "little") for i in items)
        assert zlib.crc32(raw) == checksum
        out += raw
    return out
