"""Optimal prefix codes over any hashable symbols."""

import functools
import itertools
import math
import operator
import zlib
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from .._core.factorize import get_index_dtype
from .._core.units import Base, get_nats_per_unit
from .._measures.divergences import kl_divergence
from .._render.table import Tabular, TextTable
from .._render.text import truncate_text
from .._render.trees import draw_tree
from ._alphabets import Alphabet, Message, extract_labeled_weights
from ._code_lengths import compute_code_lengths
from ._container.checksums import compute_crc32
from ._container.frames import Buffer
from ._container.records import MAX_SIZE, Block, Header, Method
from ._huffman_payloads import make_huffman_coder, make_huffman_decoder
from ._messages import (
    compute_chunk_costs,
    decode_message,
    make_wrong_model_error,
    read_message,
    write_message,
)
from ._payloads import BlockCoder, BlockDecoder

_MAX_DISPLAYED_CODEWORDS = 40


def _normalize_weights(weights: np.ndarray) -> np.ndarray:
    scaled = np.ldexp(weights, -math.frexp(weights.max())[1])
    return scaled / scaled.sum()


class HuffmanCode(Tabular):
    """The prefix code of minimum expected length for the given weights (Huffman, 1952).

    The code is canonical: codewords count upwards, by length and then by symbol. Ties are broken
    by the sorted order of the symbols, so equal dicts give the same code. It can be pickled.

    Args:
        weights: Probabilities or counts: a dict, Counter or pandas Series by symbol, or an
            array-like for the symbols 0, 1, 2, … A symbol of weight 0 gets no codeword.
        max_length: The maximum codeword length in bits. The code is optimal within that limit.

    Raises:
        ValueError: A weight is negative or not finite, none is positive, a label repeats, or
            `max_length` is too small for the number of symbols.
        TypeError: `weights` does not hold real numbers.

    Examples:
        >>> code = HuffmanCode({"A": 1 / 2, "B": 1 / 4, "C": 1 / 8, "D": 1 / 8})
        >>> code.codebook
        {'A': '0', 'B': '10', 'C': '110', 'D': '111'}
        >>> code.decode(code.encode("ABACAD"))
        'ABACAD'
    """

    def __init__(self, weights: Any, max_length: int | None = None) -> None:
        self._alphabet = Alphabet(weights, "weights")
        count = len(self._alphabet.symbols)
        min_length = max((count - 1).bit_length(), 1)
        if max_length is not None and operator.index(max_length) < min_length:
            raise ValueError(
                f"max_length must be at least {min_length} for {count} symbol(s), not {max_length}"
            )
        self._lengths = compute_code_lengths(self._alphabet.weights, max_length or 0)

    def __getstate__(self) -> dict[str, Any]:
        # Stored pickles depend on these two names. The cached tables are derived from them.
        return {"_alphabet": self._alphabet, "_lengths": self._lengths}

    @classmethod
    def from_data(cls, symbols: Any, max_length: int | None = None) -> HuffmanCode:
        """Build the code for the symbol counts of a message.

        Args:
            symbols: Bytes, text, an integer array of any shape, or any other iterable of symbols.
            max_length: The maximum codeword length in bits.

        Returns:
            The optimal code for `symbols`.

        Raises:
            ValueError: `symbols` is empty, or `max_length` is too small.
            TypeError: `symbols` is a mapping or a set, or a symbol is not hashable.

        Examples:
            >>> HuffmanCode.from_data("aaaabbcd").codebook
            {'a': '0', 'b': '10', 'c': '110', 'd': '111'}
        """
        counts = Message.from_symbols(symbols, "symbols").count_symbols()
        if not counts:
            raise ValueError("symbols is empty; a code needs at least one symbol")
        return cls(counts, max_length)

    def _iter_codewords(self) -> Iterator[tuple[int, str]]:
        word, previous_length = -1, 0
        for index in np.argsort(self._lengths, kind="stable").tolist():
            length = int(self._lengths[index])
            word, previous_length = (word + 1) << length - previous_length, length
            yield index, f"{word:0{length}b}"

    @functools.cached_property
    def codebook(self) -> dict[Hashable, str]:
        """Each symbol's codeword as a string of 0 and 1, the shortest first."""
        return {self._alphabet.symbols[index]: word for index, word in self._iter_codewords()}

    def _align_weights(self, p: Any) -> np.ndarray | None:
        """Return `p` in the alphabet's order, or None if it has a symbol without a codeword."""
        if p is None:
            return self._alphabet.weights
        symbols, weights = extract_labeled_weights(p, "p")
        if not hasattr(p, "keys") and not all(isinstance(x, int) for x in self._alphabet.symbols):
            raise TypeError("the code has labels and p has none; pass p as a dict by symbol")
        indices, aligned = self._alphabet.find_indices(symbols), np.zeros(len(self._lengths))
        aligned[indices] = weights
        return None if indices.min() < 0 else aligned

    def expected_length(self, p: Any = None, *, base: Base = 2) -> float:
        """Compute the mean codeword length, Σ p·length.

        Args:
            p: Weights in any form that the constructor accepts. By default the code's own.
            base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.

        Returns:
            The length per symbol, or inf if `p` gives weight to a symbol without a codeword.

        Raises:
            ValueError: `p` is not a distribution, or `base` is invalid.
            TypeError: The code has labels and `p` has none.

        Examples:
            >>> HuffmanCode({"A": 2, "B": 1, "C": 1}).expected_length()
            1.5
        """
        weights, unit = self._align_weights(p), math.log(2) / get_nats_per_unit(base)
        if weights is None:
            return math.inf
        return math.fsum(_normalize_weights(weights) * self._lengths) * unit

    def redundancy(self, p: Any = None, *, base: Base = 2) -> float:
        """Compute `expected_length(p)` minus the entropy of `p`, which is KL(p ‖ 2^−length).

        Args:
            p: Weights in any form that the constructor accepts. By default the code's own.
            base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.

        Returns:
            The excess length per symbol, or inf if `p` has a symbol without a codeword.

        Raises:
            ValueError: `p` is not a distribution, or `base` is invalid.
            TypeError: The code has labels and `p` has none.

        Examples:
            >>> HuffmanCode({"A": 2, "B": 1, "C": 1}).redundancy({"B": 1, "C": 1})
            1.0
        """
        weights = self._align_weights(p)
        if weights is None or len(weights) == 1:
            return self.expected_length(p, base=base)
        # Scaled by 2^1000, so that the probability of the longest codeword does not underflow.
        implied = np.ldexp(1.0, np.maximum(1000 - self._lengths.astype(np.int32), -1074))
        return float(kl_divergence(weights, implied, base=base, normalize=True))

    @functools.cached_property
    def _fingerprint(self) -> int:
        return zlib.crc32(self._lengths.data, self._alphabet.fingerprint)

    @functools.cached_property
    def _coder(self) -> BlockCoder:
        return make_huffman_coder(self._lengths)

    @functools.cached_property
    def _decoder(self) -> BlockDecoder:
        count = len(self._lengths)
        return make_huffman_decoder(self._lengths, np.arange(count, dtype=get_index_dtype(count)))

    def encode(self, symbols: Any) -> bytes:
        """Encode a message.

        Args:
            symbols: Bytes, text, an integer array of any shape, or any other iterable of symbols.

        Returns:
            The codewords, with a header and checksums but without the code itself.

        Raises:
            ValueError: A symbol has no codeword.
            TypeError: `symbols` is a mapping or a set, or a symbol is not hashable.

        Examples:
            >>> len(HuffmanCode({"a": 1, "b": 1}).encode("ab" * 400))  # 100 bytes of codewords
            147
        """
        message = Message.from_symbols(symbols, "symbols")
        codes, coder = self._alphabet.encode_message(message), self._coder
        return write_message(
            Header(Method.HUFFMAN, message.output_type, self._fingerprint, message.shape),
            codes,
            compute_chunk_costs(codes, coder.costs),
            lambda part, cost: coder.encode_payload(codes[part], cost),
        )

    def decode(self, data: Buffer, *, max_size: int | None = MAX_SIZE) -> Any:
        """Restore a message that this code encoded.

        Args:
            data: The result of `encode`.
            max_size: The maximum size of the result in bytes, 2 GiB by default, or None.

        Returns:
            Bytes, text or an integer array if that was encoded, and otherwise a list.

        Raises:
            ValueError: `data` is damaged, from another code, or larger than `max_size`.

        Examples:
            >>> code = HuffmanCode({"to": 2, "be": 2, "or": 1})
            >>> code.decode(code.encode(["to", "be"]))
            ['to', 'be']
        """
        header, blocks = read_message(data, Method.HUFFMAN, max_size)
        if header.model_id != self._fingerprint:
            raise make_wrong_model_error()
        decode_payload, values = self._decoder, self._alphabet.get_output_values(header)

        def decode_block(block: Block, _: slice, codes: np.ndarray) -> None:
            if not decode_payload(block.payload, codes) or compute_crc32(codes) != block.checksum:
                raise make_wrong_model_error()

        return decode_message(header, blocks, len(self._lengths), decode_block, values)

    def _format_shortest_codewords(self) -> list[tuple[str, str, str]]:
        """Format the symbol, probability and codeword of the shortest codewords."""
        symbols, p = self._alphabet.symbols, _normalize_weights(self._alphabet.weights)
        shortest = itertools.islice(self._iter_codewords(), _MAX_DISPLAYED_CODEWORDS)
        return [(truncate_text(repr(symbols[k])), f"{p[k]:.4g}", word) for k, word in shortest]

    def table(self) -> TextTable:
        """Tabulate the 40 shortest codewords.

        Returns:
            The table that printing the code shows.

        Examples:
            >>> HuffmanCode([3, 1]).table().title
            'Huffman code of 2 symbols'
        """
        count, length, redundancy = len(self._lengths), self.expected_length(), self.redundancy()
        codewords = self._format_shortest_codewords()
        rows = [(symbol, p, str(len(word)), word) for symbol, p, word in codewords]
        notes = [f"{count - len(rows):,} more are in .codebook"] if count > len(rows) else []
        notes.append(
            f"Bits per symbol: {length:.4f} = entropy {max(length - redundancy, 0):.4f} "
            f"+ redundancy {redundancy:.4f}"
        )
        title = f"Huffman code of {count:,} symbol{'s' * (count > 1)}"
        return TextTable(title, ["symbol", "probability", "bits", "codeword"], rows, notes, (0, 3))

    def plot(self, ax: Any = None) -> Any:
        """Draw the code tree, down to the 40 shortest codewords.

        Args:
            ax: The Matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The axes.

        Raises:
            ImportError: Matplotlib is not installed.

        Examples:
            >>> from matplotlib.figure import Figure
            >>> ax = HuffmanCode.from_data("abracadabra").plot(Figure().subplots())
        """
        leaves = {word: f"{symbol}  {p}" for symbol, p, word in self._format_shortest_codewords()}
        return draw_tree(leaves, len(self._lengths) > _MAX_DISPLAYED_CODEWORDS, ax)
