"""Reads a rectangle of a tensor's values, fetching only the stored rows that it touches."""

import math
from collections.abc import Callable

import numpy as np

from parsers.catalogue import Catalogue, Tensor
from parsers.decoding.stored import Decoder, Stored, plain
from parsers.errors import InputError
from parsers.gguf import decode as ggml
from parsers.hf import parts
from parsers.manifests import decode as manifests
from parsers.wording import byte_size

# Each raises InputError if it cannot decode the tensor, and reads nothing until its decoder is called.
CODECS: dict[str, Callable[[Tensor], Decoder]] = {
    "plain": plain,
    "ggml": ggml.decoder,
    "packed": parts.decoder,
    "mlc": manifests.mlc,
    "tfjs": manifests.tfjs,
}

_VALUES_PER_FETCH = 1 << 23
_EVERYTHING = slice(None)


def read(
    catalogue: Catalogue,
    tensor: Tensor,
    rows: slice = _EVERYTHING,
    columns: slice = _EVERYTHING,
    *,
    undo_converter: bool = False,
) -> np.ndarray:
    """Float32 values in logical orientation, with all axes but the last flattened into rows.

    `undo_converter` restores the row order of the original checkpoint, so that two formats can be compared.
    """
    stored = _StoredMatrix(catalogue, tensor)
    shape = tensor.shape or (1,)
    wanted_rows, wanted_columns = range(math.prod(shape[:-1]))[rows], range(shape[-1])[columns]
    if not wanted_rows or not wanted_columns:
        return np.empty((len(wanted_rows), len(wanted_columns)), np.float32)
    row_numbers, column_numbers = _numbers(wanted_rows), _numbers(wanted_columns)
    if undo_converter and (heads := stored.storage.interleaved_heads):
        if len(shape) == 1:
            column_numbers = _interleaved(column_numbers, shape[0] // heads)
        else:
            row_numbers = _interleaved(row_numbers, shape[0] // heads)
    if not stored.storage.transposed:
        return stored.gather(row_numbers, column_numbers)

    values = np.empty((len(row_numbers), len(column_numbers)), np.float32)
    matrices, inside = np.divmod(row_numbers, shape[-2])
    for matrix in np.unique(matrices):
        own = matrices == matrix
        values[own] = stored.gather(matrix * shape[-1] + column_numbers, inside[own]).T
    return values


def check_readable(catalogue: Catalogue, tensor: Tensor) -> None:
    """Raises what `read` would, as far as the header tells. Touches no file."""
    _StoredMatrix(catalogue, tensor)


def _numbers(span: range) -> np.ndarray:
    return np.arange(span.start, span.stop, span.step)


def _interleaved(rows: np.ndarray, head_size: int) -> np.ndarray:
    """Where the converter put each row: a head's row j goes to 2j, and row j + head_size/2 to 2j + 1."""
    half, pair = np.divmod(rows % head_size, head_size // 2)
    return rows - rows % head_size + 2 * pair + half


class _StoredMatrix:
    """A tensor as rows in the order and orientation of the file."""

    def __init__(self, catalogue: Catalogue, tensor: Tensor) -> None:
        if catalogue.locator is None or tensor.storage is None or tensor.shape is None or not tensor.parts:
            raise InputError(f"{catalogue.name} holds no weights for {tensor.name}.")
        self.storage = tensor.storage
        self._stored = Stored(catalogue.locator)
        self._decode = CODECS[self.storage.codec](tensor)
        self._width = tensor.stored_width
        for part in tensor.parts:
            if (missing := part.span.stop - catalogue.locator.sizes.get(part.file or "", 0)) > 0:
                raise InputError(f"{part.file} ends {byte_size(missing)} before {tensor.name} does. Download it again.")

    def gather(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), len(columns)), np.float32)
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        whole_rows = np.array_equal(columns, np.arange(self._width))
        step = max(1, _VALUES_PER_FETCH // self._width)
        done = 0
        while done < len(rows):
            first = int(ascending[done])
            batch = slice(done, int(np.searchsorted(ascending, first + step)))
            with np.errstate(all="ignore"):  # a broken scale is the caller's to report
                fetched = self._decode(self._stored, first, int(ascending[batch][-1]) + 1)[ascending[batch] - first]
            values[order[batch]] = fetched if whole_rows else fetched[:, columns]
            done = batch.stop
        return values
