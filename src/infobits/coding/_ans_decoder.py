"""Decoding under a model that the caller supplies, at once or one step at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core.factorize import get_index_dtype
from .._kernels.coding.decoders import decode_rows
from ._alphabets import Alphabet
from ._ans_payloads import StaticDecoder, Stream
from ._container.checksums import compute_crc32
from ._container.frames import SHORT_MESSAGE_MARKER, Buffer, as_byte_view
from ._container.records import LABELED_MODEL_FLAG, LOGITS_MODEL_FLAG, MAX_SIZE, Block, Method
from ._messages import decode_message, make_wrong_model_error, read_message
from ._predictions import Predictions, is_labeled, select_model
from ._short_messages import (
    INDEX_OUTPUT_TYPE,
    UNKNOWN_MODEL_ID,
    compute_short_checksum,
    make_short_message_error,
    read_short_message,
)


class _EncodedMessage:
    """The parsed result of `ans_encode`, in its framed or its short form."""

    def __init__(self, data: Buffer, max_size: int | None) -> None:
        view = as_byte_view(data)
        self._is_short = len(view) > 0 and view[0] >= SHORT_MESSAGE_MARKER
        self.make_error = make_short_message_error if self._is_short else make_wrong_model_error
        if not self._is_short:
            self.header, self.blocks = read_message(view, Method.ANS, max_size)
            return
        self.header, block = read_short_message(view, max_size)
        self.blocks = [block] if block.size else []
        if not block.size and not self.is_complete(block, self.open_stream(block), 0, 0):
            raise self.make_error()

    def open_stream(self, block: Block) -> Stream:
        """Start decoding the payload of `block`."""
        start = Stream.from_range_payload if self._is_short else Stream.from_ans_payload
        return start(block.payload)

    def is_complete(self, block: Block, stream: Stream, checksum: int, model_id: int) -> bool:
        """Return whether `block` is fully decoded to codes with the CRC `checksum`."""
        if self._is_short:
            header = self.header._replace(model_id=model_id)
            checksum = compute_short_checksum(header, checksum, int(stream.cursor[1]))
        return checksum == block.checksum and stream.is_exhausted()

    def validate_model(self, model: Predictions) -> None:
        """Raise if the header rules out an array model of this kind."""
        stored_id = self.header.model_id
        if stored_id == UNKNOWN_MODEL_ID or not self.header.size:
            stored_id = model.model_id
        if self.header.output_type != INDEX_OUTPUT_TYPE or stored_id & LABELED_MODEL_FLAG:
            problem = "the data was encoded with a p that has labels"
        elif (stored_id ^ model.model_id) & LOGITS_MODEL_FLAG:
            stored_name = "p" if model.name == "logits" else "logits"
            problem = f"the data was encoded with {stored_name}, not {model.name}"
        elif stored_id != model.model_id:
            problem = (
                f"{model.name} has {model.class_count} outcomes, and the data was encoded with "
                f"{stored_id & ~LOGITS_MODEL_FLAG}"
            )
        else:
            return
        raise ValueError(f"this is the wrong model: {problem}")


def _decode_rows(stream: Stream, model: Predictions, rows: np.ndarray, out: np.ndarray) -> bool:
    return all(
        decode_rows(*stream, model.to_weights(rows[tile]), rows.shape[1], out[tile])
        for tile in model.split_rows(len(rows))
    )


def ans_decode(
    data: Buffer, p: Any = None, *, logits: Any = None, max_size: int | None = MAX_SIZE
) -> Any:
    """Restore the symbols that `ans_encode` was given.

    Args:
        data: The result of `ans_encode`.
        p: Exactly the weights that encoded it: one distribution, or an array with one for each
            symbol.
        logits: In place of `p`, exactly the logits that encoded it.
        max_size: The maximum size of the result in bytes, 2 GiB by default, or None for no limit.

    Returns:
        An int64 array with the shape of the symbols. Where `p` has labels, the symbols in the type
        that `HuffmanCode.decode` would return.

    Raises:
        ValueError: The model is wrong or invalid, or `data` is damaged, foreign or too large.
        TypeError: Not exactly one of `p` and `logits` is given, or the model is an iterator.

    Examples:
        >>> from infobits.coding import ans_encode
        >>> ans_decode(ans_encode([2, 0, 2], logits=[0.5, -1, 2]), logits=[0.5, -1, 2])
        array([2, 0, 2])
    """
    argument, name = select_model(p, logits)
    message = _EncodedMessage(data, max_size)
    header, values = message.header, None
    if name == "p" and is_labeled(argument):
        alphabet = Alphabet(argument, "p")
        model_id = LABELED_MODEL_FLAG | alphabet.fingerprint
        if header.model_id not in (model_id, UNKNOWN_MODEL_ID):
            raise message.make_error()
        model, values = Predictions(alphabet.weights, "p"), alphabet.get_output_values(header)
    elif isinstance(argument, Iterator):
        raise TypeError(f"{name} must be an array; to decode one step at a time, use AnsDecoder")
    else:
        model = Predictions.from_argument(argument, name)
        message.validate_model(model)
        model_id = model.model_id
    decode_static = None
    if model.array.ndim == 1:
        indices = np.arange(model.class_count, dtype=get_index_dtype(model.class_count))
        decode_static = StaticDecoder(model.compute_static_slots()[1], indices).decode_stream
    else:
        model.validate_shape(header.shape)
    rows = model.get_rows()

    def decode_block(block: Block, part: slice, codes: np.ndarray) -> None:
        stream = message.open_stream(block)
        if decode_static:
            is_valid = decode_static(stream, codes)
        else:
            is_valid = _decode_rows(stream, model, rows[part], codes)
        if not (is_valid and message.is_complete(block, stream, compute_crc32(codes), model_id)):
            model.validate_rows()
            raise message.make_error()

    return decode_message(header, message.blocks, model.class_count, decode_block, values)


class AnsDecoder:
    """Decode the result of `ans_encode` stepwise, for a model that depends on earlier symbols.

    A wrong model or damaged data raises a `ValueError`, at the latest in the call that would
    return the last symbol. The symbols are verified once `remaining` is 0.

    Args:
        data: The result of `ans_encode`.
        max_size: The maximum size of all symbols as int64, 2 GiB by default, or None for no limit.

    Raises:
        ValueError: `data` is damaged, foreign or too large.

    Examples:
        >>> from infobits.coding import ans_encode
        >>> table = np.array([[0.9, 0.1], [0.4, 0.6]])  # the next symbol, given the last
        >>> decoder = AnsDecoder(ans_encode([0, 1, 1], table[[0, 0, 1]]))
        >>> symbols = [0]
        >>> while decoder.remaining:
        ...     symbols.append(decoder.decode(table[symbols[-1]]))
        >>> symbols[1:]
        [0, 1, 1]
    """

    def __init__(self, data: Buffer, *, max_size: int | None = MAX_SIZE) -> None:
        self._message = _EncodedMessage(data, max_size)
        self._streams = list(map(self._message.open_stream, self._message.blocks))
        self._remaining = self._message.header.size
        self._position = 0, 0, 0  # the block's index, the symbols decoded from it, and their CRC

    @property
    def remaining(self) -> int:
        """The number of symbols that are not yet decoded."""
        return self._remaining

    def decode(self, p: Any = None, *, logits: Any = None) -> Any:
        """Decode the next symbols. A call that raises leaves the decoder unchanged.

        Args:
            p: The weights that encoded the next symbol, or an array with a row for each of several.
            logits: In place of `p`, the logits that encoded them.

        Returns:
            An int for a single distribution, and otherwise an int64 array with one symbol per row.

        Raises:
            ValueError: The model is wrong or invalid, it has more rows than `remaining`, or the
                data is damaged.
            TypeError: Not exactly one of `p` and `logits` is given.

        Examples:
            >>> from infobits.coding import ans_encode
            >>> decoder = AnsDecoder(ans_encode([1, 0, 1], logits=[0.0, 1.5]))
            >>> decoder.decode(logits=[0.0, 1.5]), decoder.decode(logits=[[0.0, 1.5]] * 2)
            (1, array([0, 1]))
        """
        message, model = self._message, Predictions.from_argument(*select_model(p, logits))
        message.validate_model(model)
        rows = model.get_rows()
        if len(rows) > self._remaining:
            raise ValueError(
                f"{model.name} has {len(rows)} distribution(s), but {self._remaining} symbols "
                "remain"
            )
        codes = np.empty(len(rows), get_index_dtype(model.class_count))
        (block_index, offset, checksum), start, advanced_streams = self._position, 0, {}
        while start < len(rows):
            block = message.blocks[block_index]
            data, cursor = self._streams[block_index]
            stream = advanced_streams[block_index] = Stream(data, cursor.copy())
            stop = min(start + block.size - offset, len(rows))
            is_valid = _decode_rows(stream, model, rows[start:stop], codes[start:stop])
            checksum = compute_crc32(codes[start:stop], checksum)
            offset, start = offset + stop - start, stop
            if offset == block.size:
                is_valid = is_valid and message.is_complete(block, stream, checksum, model.model_id)
                block_index, offset, checksum = block_index + 1, 0, 0
            if not is_valid:
                model.validate_rows()
                raise message.make_error()
        for index, stream in advanced_streams.items():
            self._streams[index] = stream
        self._position = block_index, offset, checksum
        self._remaining -= len(rows)
        if model.array.ndim == 1:
            return int(codes[0])
        return codes.astype(np.int64).reshape(model.array.shape[:-1])
