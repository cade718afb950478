"""Entropy coders: Huffman codes, range ANS, and self-contained compression."""

import sys

from . import _alphabets, _huffman
from ._ans_decoder import AnsDecoder, ans_decode
from ._ans_encoder import ans_encode
from ._compression import compress, decompress
from ._huffman import HuffmanCode

__all__ = ["AnsDecoder", "HuffmanCode", "ans_decode", "ans_encode", "compress", "decompress"]

# Stored pickles of HuffmanCode refer to its classes through these module paths.
sys.modules[f"{__name__}.huffman"] = _huffman
sys.modules[f"{__name__}.alphabets"] = _alphabets
