"""Indices for any hashable symbols, in an order that depends on neither hashing nor insertion."""

import functools
import json
import numbers
import re
import zlib
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.factorize import canonicalize_label, get_index_dtype
from .._core.labeled import convert_value_counts, get_mapping_values, get_pandas_values
from .._core.recognition import is_pandas
from .._core.validation import as_readonly_view, as_real_array, format_element_name
from .._measures.engine.inputs import check_weights
from ._container.frames import make_corruption_error
from ._container.records import Header
from ._symbol_counts import (
    SymbolCounts,
    as_bytes,
    as_symbol_array,
    flatten_native,
)

_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")


def _to_python_scalar(symbol: Any) -> Any:
    if isinstance(symbol, np.number | np.bool_ | np.str_ | np.bytes_) and symbol.dtype.kind != "m":
        symbol = symbol.item()
    return canonicalize_label(symbol)


def _make_sort_key(symbol: Any) -> tuple[int, Any]:
    """Return the key that orders and fingerprints a symbol, as the stored format specifies."""
    if type(symbol) is int:
        return 0, symbol
    if isinstance(symbol, str):
        return 1, symbol
    symbol = _to_python_scalar(symbol)
    if isinstance(symbol, numbers.Real) and symbol == symbol:
        number: Any = symbol
        return 0, int(number) if abs(number) != np.inf and number == int(number) else float(number)
    if isinstance(symbol, bytes):
        return 2, symbol.hex()
    if isinstance(symbol, tuple):
        return 3, [_make_sort_key(part) for part in symbol]
    if isinstance(symbol, frozenset):
        return 4, sorted(map(_make_sort_key, symbol))
    return 5, _ADDRESS.sub("", str(symbol))


def extract_labeled_weights(weights: Any, name: str) -> tuple[list[Any], np.ndarray]:
    """Return the symbols of positive weight and their weights. An array's symbols are indices."""
    labels: Sequence[Any]
    weights = convert_value_counts(weights, name)
    if isinstance(weights, Mapping):
        labels, values = list(weights), get_mapping_values(weights, name)
    elif is_pandas(weights, "Series"):
        labels, values = weights.index.tolist(), get_pandas_values(weights, name)
    elif isinstance(weights, str | bytes):
        raise TypeError(f"{name} must be weights; to count a message, use HuffmanCode.from_data")
    else:
        values = as_real_array(weights, name)
        if values.ndim != 1:
            raise ValueError(f"{name} must be one distribution, but has shape {values.shape}")
        labels = range(len(values))
    check_weights(values, lambda index: f"{name}[{labels[index[0]]!r}]")
    values = values.astype(np.float64)
    indices = np.flatnonzero(values)
    if not len(indices):
        raise ValueError(f"{name} is empty or all zeros; a distribution needs a positive weight")
    if isinstance(labels, range):
        return indices.tolist(), values[indices]
    symbols = [_to_python_scalar(labels[k]) for k in indices.tolist()]
    if len(set(symbols)) < len(symbols):
        label = Counter(symbols).most_common(1)[0][0]
        raise ValueError(f"{name} has the label {label!r} more than once; sum those weights")
    return symbols, values[indices]


class Message(NamedTuple):
    """Symbols as a flat integer array for bytes, text and integer arrays, or else as a list."""

    output_type: str
    shape: tuple[int, ...]
    items: Any

    @classmethod
    def from_symbols(cls, symbols: Any, name: str) -> Message:
        """Convert the argument `name`, and record the type that decoding returns."""
        if (items := as_bytes(symbols)) is not None:
            return cls("bytes", items.shape, items)
        if isinstance(symbols, str):
            is_ascii = symbols.isascii()
            code_points = symbols.encode("ascii" if is_ascii else "utf-32-le", "surrogatepass")
            items = np.frombuffer(code_points, "u1" if is_ascii else "<u4")
            return cls("str", items.shape, items)
        if isinstance(symbols, Mapping | set | frozenset):
            raise TypeError(f"{name} must be a sequence of symbols, not a {type(symbols).__name__}")
        if hasattr(symbols, "__array__"):
            array = as_symbol_array(symbols, name)
            if array.dtype.kind in "iub":
                return cls(array.dtype.str, array.shape, flatten_native(array))
            if array.ndim != 1:
                raise ValueError(f"{name} must be integers or one-dimensional; flatten it")
            # A Series' array turns nullable ints into floats; tolist turns dates into ints.
            if not hasattr(symbols, "to_list") and array.dtype.kind not in "mM":
                symbols = array.tolist()
        sequence = symbols if type(symbols) is list else list(symbols)
        return cls("list", (len(sequence),), sequence)

    def to_symbols(self, values: np.ndarray) -> list[Any]:
        """Convert elements of `items` to the symbols that they represent."""
        return list(map(chr, values.tolist())) if self.output_type == "str" else values.tolist()

    def count_symbols(self) -> dict[Hashable, int]:
        """Count the occurrences of each symbol."""
        if self.output_type != "list":
            symbols = SymbolCounts.from_items(self.items)
            return dict(zip(self.to_symbols(symbols.values), symbols.counts.tolist(), strict=True))
        counts: Counter[Hashable] = Counter()
        for symbol, count in Counter(self.items).items():
            counts[_to_python_scalar(symbol)] += count
        return counts


def make_zero_probability_error(shape: tuple[int, ...], position: int, symbol: Any) -> ValueError:
    """Build the error for the `symbol` at the flat index `position`, which has no code."""
    index = tuple(map(int, np.unravel_index(position, shape)))
    element_name = format_element_name("symbols", index)
    return ValueError(
        f"{element_name} is {_to_python_scalar(symbol)!r:.60}, which has probability 0 and so no "
        "code; give every symbol that can occur a positive weight"
    )


class Alphabet:
    """The symbols of positive weight, in order, and their weights."""

    def __init__(self, weights: Any, name: str) -> None:
        symbols, values = extract_labeled_weights(weights, name)
        is_sortable = set(map(type, symbols)) in ({int}, {str})
        keys = symbols if is_sortable else list(map(_make_sort_key, symbols))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        self.symbols: list[Any] = [symbols[k] for k in order]
        self.weights = values[order]
        self._output_values: dict[str, np.ndarray] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"symbols": self.symbols, "weights": self.weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Stored pickles may also hold caches, under names that are no longer in use.
        self.symbols, self.weights, self._output_values = state["symbols"], state["weights"], {}

    @functools.cached_property
    def _symbol_to_index(self) -> dict[Hashable, int]:
        return {symbol: k for k, symbol in enumerate(self.symbols)}

    @functools.cached_property
    def fingerprint(self) -> int:
        """The CRC-32 of the symbol list."""
        keys = list(map(_make_sort_key, self.symbols))
        return zlib.crc32(json.dumps(keys, separators=(",", ":")).encode())

    def find_indices(self, symbols: Sequence[Any]) -> np.ndarray:
        """Return the index of each symbol, or -1."""
        indices = self._symbol_to_index
        try:
            return np.fromiter(map(indices.__getitem__, symbols), np.int32, len(symbols))
        except KeyError:
            return np.array([indices.get(canonicalize_label(x), -1) for x in symbols], np.int32)

    def encode_message(self, message: Message) -> np.ndarray:
        """Return the index of each symbol of `message`, in the narrowest dtype."""
        dtype = get_index_dtype(len(self.symbols))
        if message.output_type == "list":
            indices = self.find_indices(message.items)
            if indices.min(initial=0) >= 0:
                return as_readonly_view(indices.astype(dtype))
            position = int(indices.argmin())
            raise make_zero_probability_error(message.shape, position, message.items[position])
        counts = SymbolCounts.from_items(message.items)
        indices = self.find_indices(message.to_symbols(counts.values))
        if indices.min(initial=0) >= 0:
            return counts.translate_codes(indices.astype(dtype))
        position = int(counts.translate_codes(indices).argmin())
        symbol = message.to_symbols(message.items[position : position + 1])[0]
        raise make_zero_probability_error(message.shape, position, symbol)

    def get_output_values(self, header: Header) -> np.ndarray:
        """Return each symbol as an item of the output type, or 0 if it cannot be one."""
        if len(header.shape) != 1 and header.output_type in ("bytes", "str", "list"):
            raise make_corruption_error("its header is invalid")
        if header.output_type not in self._output_values:
            self._output_values[header.output_type] = self._to_output_values(header)
        return self._output_values[header.output_type]

    def _to_output_values(self, header: Header) -> np.ndarray:
        if header.output_type == "list":
            return np.fromiter(self.symbols, object, len(self.symbols))
        if header.output_type == "str":
            characters = (x if isinstance(x, str) and len(x) == 1 else "\0" for x in self.symbols)
            return np.fromiter(map(ord, characters), np.uint32)
        return np.fromiter(map(_to_unsigned, self.symbols), np.uint64).astype(
            f"u{header.dtype.itemsize}"
        )


def _to_unsigned(symbol: Any) -> int:
    """Return a number, such as 2.0, True or Decimal(3), modulo 2^64, and 0 for anything else."""
    try:
        return int(symbol.real) % (1 << 64)
    except AttributeError, TypeError, ValueError, OverflowError:
        return 0
