"""Huffman and ANS coding, timed as complete calls with counting and checksums."""

import sysconfig
import zlib
from compression import zstd
from functools import partial
from pathlib import Path

import numpy as np
from harness import Work, import_peer

from infobits import coding

RNG = np.random.default_rng(0)
SIZE = 20_000_000

bitarray = import_peer("bitarray") and import_peer("bitarray.util")
constriction = import_peer("constriction")


def load_text():
    """Load the source code of Python's standard library."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    source = b"".join(path.read_bytes() for path in paths if "site-packages" not in path.parts)
    return np.resize(np.frombuffer(source, np.uint8), SIZE)


def make_quantized_weights():
    return np.clip(np.rint(16 * RNG.standard_t(5, SIZE)), -127, 127).astype(np.int8)


def iter_round_trip(name, symbols, codec, peers):
    """Yield the encoding and decoding work. A codec is `encode()` and `decode(encoded)`."""
    peers = {peer: pair for peer, pair in peers.items() if pair}
    decoders = {}
    for coder, (encode, decode) in {"": codec, **peers}.items():
        decoders[coder] = partial(decode, encode())
        result = decoders[coder]()
        result = np.frombuffer(result, symbols.dtype) if isinstance(result, bytes) else result
        assert np.array_equal(result, symbols), coder
    yield Work(f"{name}: encode", codec[0], {k: pair[0] for k, pair in peers.items()}, rtol=None)
    yield Work(f"{name}: decode", decoders.pop(""), decoders, rtol=None)


def make_zlib_codec(data):
    def encode_data():
        coder = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
        return coder.compress(data) + coder.flush()

    return encode_data, zlib.decompress


def make_bitarray_codec(data):
    """Its counts are computed outside the timing, which favors it."""
    if not bitarray:
        return None
    from bitarray import bitarray as BitArray, decodetree

    counts = np.bincount(np.frombuffer(data, np.uint8)).tolist()
    code = bitarray.huffman_code({byte: count for byte, count in enumerate(counts) if count})

    def encode_data():
        bits = BitArray()
        bits.encode(code, data)
        return bits

    return encode_data, lambda bits: bytes(bits.decode(decodetree(code)))


def make_constriction_codec(symbols, p):
    """Its probabilities and int32 symbols are computed outside the timing, which favors it."""
    if not constriction:
        return None
    stream, symbols = constriction.stream, symbols.astype(np.int32)
    model = partial(stream.model.Categorical, *([p] if p.ndim == 1 else []), perfect=False)

    def encode_symbols():
        coder = stream.stack.AnsCoder()
        coder.encode_reverse(symbols, model(), *([] if p.ndim == 1 else [p]))
        return coder.get_compressed()

    return encode_symbols, lambda words: stream.stack.AnsCoder(words).decode(
        model(), len(symbols) if p.ndim == 1 else p
    )


def make_ans_codec(symbols, **model):
    return partial(coding.ans_encode, symbols, **model), partial(coding.ans_decode, **model)


def make_compress_codec(data, method):
    return partial(coding.compress, data, method), coding.decompress


def iter_weight_works():
    weights = make_quantized_weights()
    for size in (SIZE, 4_000_000, 1_000_000, 100_000):
        data = weights[:size].tobytes()
        peers = {"zstd level 1": (partial(zstd.compress, data, 1), zstd.decompress)}
        for name, method in (("Huffman", "huffman"), ("ANS", "ans")):
            label = f"{name} `compress`, {size / 1e6:g} MB of int8 weights"
            codec = make_compress_codec(weights[:size], method)
            yield from iter_round_trip(label, weights[:size], codec, peers)


def iter_text_works():
    text = load_text()
    for name, symbols in [("20 MB of text", text), ("30 kB of text", text[:30_000])]:
        data, p = symbols.tobytes(), np.bincount(symbols) / len(symbols)
        huffman_peers = {"zlib": make_zlib_codec(data), "bitarray": make_bitarray_codec(data)}
        ans_peers = {"zlib": huffman_peers["zlib"]}
        ans_peers["constriction"] = make_constriction_codec(symbols, p)
        codecs = [
            ("Huffman `compress`", make_compress_codec(data, "huffman"), huffman_peers),
            ("ANS `compress`", make_compress_codec(data, "ans"), ans_peers),
        ]
        if symbols is text:
            code_codec = (
                lambda data=data: coding.HuffmanCode.from_data(data).encode(data),
                coding.HuffmanCode.from_data(data).decode,
            )
            codecs.append(("`HuffmanCode`", code_codec, huffman_peers))
            codecs.append(("`ans_encode`", make_ans_codec(symbols, p=p), ans_peers))
        for label, codec, peers in codecs:
            yield from iter_round_trip(f"{label}, {name}", symbols, codec, peers)
    tokens = (RNG.zipf(1.1, SIZE // 4) % 50_257).astype(np.int32)
    peers = {
        "zstd level 1": (partial(zstd.compress, tokens.tobytes(), 1), zstd.decompress),
        "constriction": make_constriction_codec(tokens, np.bincount(tokens) / len(tokens)),
    }
    codec = make_compress_codec(tokens, "ans")
    yield from iter_round_trip("ANS `compress`, 5e6 token IDs", tokens, codec, peers)


def iter_prediction_works():
    for row_count, class_count, dtype in [
        (10**6, 2, "float32"),
        (200_000, 50, "float32"),
        (200_000, 50, "float64"),
        (20_000, 1000, "float32"),
        (20_000, 1000, "float64"),
        (400, 50_257, "float32"),
    ]:
        logits = 2 * RNG.normal(size=(row_count, class_count))
        symbols, p = (logits + RNG.gumbel(size=logits.shape)).argmax(1), np.exp(logits)
        p = (p / p.sum(1, keepdims=True)).astype(dtype)
        name = f"`ans_encode`, {row_count:,} rows of {class_count:,} {dtype}"
        peers = {"constriction": make_constriction_codec(symbols, p)}
        yield from iter_round_trip(name, symbols, make_ans_codec(symbols, p=p), peers)
    codec = make_ans_codec(symbols, logits=logits.astype(dtype))
    yield from iter_round_trip(f"{name} logits", symbols, codec, {})


def generate_works():
    yield from iter_weight_works()
    yield from iter_text_works()
    yield from iter_prediction_works()
