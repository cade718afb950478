"""Encoding under a model that the caller supplies: one distribution, or one for each symbol."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core.factorize import compute_bounds, get_index_dtype, subtract_offset
from .._core.threads import map_parallel
from .._core.validation import as_readonly_view, find_first_failure, format_element_name
from .._kernels.coding.frequencies import compute_row_intervals
from ._alphabets import Alphabet, Message, make_zero_probability_error
from ._ans_payloads import compute_ans_costs, encode_ans_payload
from ._container.records import LABELED_MODEL_FLAG, Header, Method
from ._messages import CHUNK_SIZE, compute_chunk_costs, write_message
from ._predictions import Predictions, is_labeled, select_model
from ._short_messages import INDEX_OUTPUT_TYPE, is_short_message, write_short_message
from ._symbol_counts import as_bytes, as_symbol_array, flatten_native, split_range

_IMPOSSIBLE_COST = 1 << 44  # exceeds the cost of any chunk of possible symbols


def _to_index_array(symbols: Any) -> np.ndarray:
    array = as_bytes(symbols)
    if array is None:
        symbols = list(symbols) if isinstance(symbols, Iterator) else symbols
        array = as_symbol_array(symbols, "symbols")
    if array.dtype.kind not in "iub":
        raise TypeError(
            f"symbols must be integers, the indices of outcomes, not {array.dtype}; for other "
            "symbols, pass p as a dict"
        )
    return array


def _validate_indices(symbols: np.ndarray, model: Predictions) -> np.ndarray:
    """Return `symbols` as flat codes of the narrowest dtype."""
    items, class_count = flatten_native(symbols), model.class_count
    low, high = compute_bounds(items) if len(items) else (0, 0)
    if low < 0 or high >= class_count:
        index = find_first_failure(symbols, lambda x: (x >= 0) & (x < class_count)) or ()
        raise ValueError(
            f"{format_element_name('symbols', index)} is {symbols[index]}, but {model.name} has "
            f"{class_count} outcomes, so symbols must be from 0 to {class_count - 1}"
        )
    return as_readonly_view(subtract_offset(items, 0, get_index_dtype(class_count)))


def _encode_static(header: Header, codes: np.ndarray, model: Predictions) -> bytes:
    weights, starts = model.compute_static_slots()
    sizes = starts[1:] - starts[:-1]
    symbol_costs = np.where(weights > 0, compute_ans_costs(sizes), _IMPOSSIBLE_COST)
    costs = compute_chunk_costs(codes, symbol_costs)
    if max(costs, default=0) >= _IMPOSSIBLE_COST:
        (position,) = find_first_failure(codes, lambda x: weights[x] > 0) or ()
        raise make_zero_probability_error(header.shape, position, codes[position])
    if is_short_message(header):
        return write_short_message(header, codes, starts, sizes, is_static=True)
    return write_message(
        header, codes, costs, lambda x, cost: encode_ans_payload(starts, sizes, codes[x], cost)
    )


def _encode_rows(symbols: np.ndarray, batches: Iterator[Predictions], is_streamed: bool) -> bytes:
    """Encode under batches of rows, retaining only the slots of each row's symbol."""
    starts, sizes = np.empty((2, symbols.size), np.uint64)
    codes, model_id, class_count, row_count = np.empty(0, np.uint8), 0, 0, 0

    def compute_intervals(batch: Predictions, first: int) -> int:
        rows = batch.get_rows()

        def process_tile(tile: slice) -> int:
            part = slice(first + tile.start, first + tile.stop)
            stop = part.start + compute_row_intervals(
                batch.to_weights(rows[tile]), class_count, codes[part], starts[part], sizes[part]
            )
            return stop if stop < part.stop else symbols.size

        if first + len(rows) > symbols.size:
            raise ValueError(
                f"{batch.name} has more distributions than there are symbols ({symbols.size})"
            )
        invalid = min(map_parallel(process_tile, batch.split_rows(len(rows))), default=symbols.size)
        if invalid < symbols.size:
            if is_streamed:
                row = Predictions(rows[invalid - first], batch.name)
                row.validate_rows(f"{batch.name}[{invalid}]")
            else:
                batch.validate_rows()
            raise make_zero_probability_error(symbols.shape, invalid, codes[invalid])
        return first + len(rows)

    for batch in batches:
        if not class_count:
            model_id, class_count = batch.model_id, batch.class_count
            codes = _validate_indices(symbols, batch)
        if batch.class_count != class_count:
            raise ValueError(
                f"{batch.name}[{row_count}] has {batch.class_count} outcomes, but "
                f"{batch.name}[0] has {class_count}"
            )
        row_count = compute_intervals(batch, row_count)
    if row_count < symbols.size:
        raise ValueError(
            f"the model has {row_count} distributions for {symbols.size} symbols; give one each"
        )
    header = Header(Method.ANS, INDEX_OUTPUT_TYPE, model_id, symbols.shape)
    if is_short_message(header):
        return write_short_message(header, codes, starts, sizes, is_static=False)
    chunks = split_range(row_count, CHUNK_SIZE)
    costs = map_parallel(lambda chunk: int(compute_ans_costs(sizes[chunk]).sum()), chunks)
    return write_message(
        header, codes, costs, lambda x, cost: encode_ans_payload(starts[x], sizes[x], None, cost)
    )


def ans_encode(symbols: Any, p: Any = None, *, logits: Any = None) -> bytes:
    """Encode symbols in their ideal length under a model, −Σ log₂ p(symbol) bits.

    A sequence of fewer than 16,384 symbols takes at most 8 bytes more than that. A longer one is
    coded by range ANS (Duda, 2013), in at most 0.1% and 100 bytes more.

    Args:
        symbols: Integers of any shape, or bytes: indices along the model's last axis. Where `p`
            has labels, any sequence of those labels.
        p: Probabilities or other weights. Either one distribution, as an array, tensor, dict or
            Series; or an array with one for each symbol; or an iterator that yields those in
            order, singly or in batches, so that they need not all be in memory.
        logits: In place of `p`, natural logarithms of weights, with -inf for an impossible
            outcome: an array, a tensor or an iterator, as for `p`.

    Returns:
        The encoded message, with its shape and a checksum but without the model.

    Raises:
        ValueError: A symbol has probability 0 or is out of range, a row of the model is not a
            distribution, or the shapes do not match.
        TypeError: Not exactly one of `p` and `logits` is given, or `symbols` are not integers
            although the model has no labels.

    Examples:
        >>> from infobits.coding import ans_decode
        >>> data = ans_encode([0, 0, 1, 0] * 1000, [0.75, 0.25])
        >>> len(data)  # 4000 symbols of 0.811 bits are 406 bytes
        412
        >>> ans_decode(data, [0.75, 0.25])[:4]
        array([0, 0, 1, 0])
    """
    argument, name = select_model(p, logits)
    if name == "p" and is_labeled(argument):
        alphabet, message = Alphabet(argument, "p"), Message.from_symbols(symbols, "symbols")
        model_id = LABELED_MODEL_FLAG | alphabet.fingerprint
        header = Header(Method.ANS, message.output_type, model_id, message.shape)
        model = Predictions(alphabet.weights, "p")
        return _encode_static(header, alphabet.encode_message(message), model)
    indices = _to_index_array(symbols)
    if isinstance(argument, Iterator):
        batches = (Predictions.from_argument(batch, name) for batch in argument)
        return _encode_rows(indices, batches, is_streamed=True)
    model = Predictions.from_argument(argument, name)
    if model.array.ndim > 1:
        model.validate_shape(indices.shape)
        return _encode_rows(indices, iter([model]), is_streamed=False)
    header = Header(Method.ANS, INDEX_OUTPUT_TYPE, model.model_id, indices.shape)
    return _encode_static(header, _validate_indices(indices, model), model)
