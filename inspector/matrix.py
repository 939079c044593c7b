"""Gets the matrix that the Lab works on, and says what it is: real, dequantized or a stand-in, whole or a sample."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from parsers import weights
from parsers.catalogue import Catalogue, Place, Tensor
from parsers.errors import InputError
from quantkernels.accuracy import relative_error

WeightsKind = Literal["real", "dequantized", "stand-in"]

MOST_WEIGHTS = 2**27

_SAMPLE_STRIPS = 32
_STAND_IN_DEVIATION = 0.02


@dataclass(frozen=True)
class Matrix:
    values: np.ndarray = field(repr=False)
    kind: WeightsKind
    expert: int | None
    notes: tuple[str, ...]
    stored_error: float | None = None  # of the stored tensor against the original


class _Rows(NamedTuple):
    """Consecutive rows of one tensor."""

    catalogue: Catalogue
    tensor: Tensor
    rows: range


def obstacle(tensor: Tensor) -> str | None:
    """Why the Lab cannot run this tensor, as far as the header tells."""
    if tensor.storage and tensor.storage.caveat:
        return f"{tensor.name} cannot run in the Lab: {tensor.storage.caveat}."
    if not tensor.is_matrix or not tensor.shape:
        shape = " × ".join(map(str, tensor.shape or ())) or "no dimensions"
        return f"{tensor.name} ({shape}) is not a matrix or a stack of experts, so there is nothing to multiply."
    if tensor.shape[-1] > MOST_WEIGHTS:
        return f"A row of {tensor.name} has more than the Lab's limit of {MOST_WEIGHTS:,} weights."
    return None


def is_quantized(tensor: Tensor) -> bool:
    return tensor.storage is not None and tensor.storage.quantized


def load(catalogue: Catalogue, tensor: Tensor, expert: int | None, original: Catalogue | None) -> Matrix:
    if reason := obstacle(tensor):
        raise InputError(reason)
    expert, notes = _choose_expert(tensor, expert)
    places = tensor.places(expert or 0)
    own = _Rows(catalogue, tensor, range(places[0].rows.start, places[-1].rows.stop))
    strips = _sample(own)
    count, columns = sum(map(len, strips)), _columns(tensor)
    if count < len(own.rows):
        notes.append(
            f"A sample: {count:,} of {len(own.rows):,} rows, in evenly spaced strips, since the Lab takes "
            f"{MOST_WEIGHTS:,} weights at once. Errors and latency are the sample's."
        )

    if original is not None:
        sources = _counterpart(own, places, original)
        values = _read(sources, strips, undo_converter=True)
        error = relative_error(values, _read([own], strips, undo_converter=True)) if catalogue.locator else None
        notes += _about_original(tensor, sources[0], error)
        return Matrix(values, "real", expert, tuple(notes), error)
    if catalogue.locator is None:
        generator = np.random.default_rng([zlib.crc32(tensor.name.encode(errors="replace")), expert or 0])
        values = generator.standard_normal((count, columns), np.float32) * _STAND_IN_DEVIATION
        notes.append("Stand-in weights: random Gaussians of this shape. Real weights have outliers, and lose more.")
        return Matrix(values, "stand-in", expert, tuple(notes))
    values = _read([own], strips, undo_converter=False)
    if is_quantized(tensor):
        notes.append(f"This tensor is already stored as {tensor.type}, so these errors come on top of that type's.")
    return Matrix(values, "dequantized" if is_quantized(tensor) else "real", expert, tuple(notes))


def _choose_expert(tensor: Tensor, expert: int | None) -> tuple[int | None, list[str]]:
    stack = tensor.stacked_experts
    if not stack:
        if expert not in (None, tensor.expert):
            raise InputError(f"{tensor.name} is not a stack of experts, so there is no expert to choose.")
        return tensor.expert, []
    if not 0 <= (expert := expert or 0) < stack:
        raise InputError(f"{tensor.name} holds experts 0 to {stack - 1}, not {expert}.")
    return expert, [f"Expert {expert} of a stack of {stack}."]


def _columns(tensor: Tensor) -> int:
    return tensor.shape[-1] if tensor.shape else 0


def _sample(source: _Rows) -> list[range]:
    """Strips of row numbers, counted from the matrix's first row."""
    height, most = len(source.rows), MOST_WEIGHTS // _columns(source.tensor)
    if height <= most:
        return [range(height)]
    # Where columns are contiguous, every strip would cost a pass over the whole tensor.
    strips = 1 if source.tensor.storage and source.tensor.storage.transposed else min(_SAMPLE_STRIPS, most)
    starts = (strip * height // strips for strip in range(strips))
    return [range(start, start + most // strips) for start in starts]


def _read(sources: Sequence[_Rows], strips: Sequence[range], *, undo_converter: bool) -> np.ndarray:
    """Strips of the matrix that `sources` make when laid one below the other."""
    pieces = []
    for strip in strips:
        top = 0
        for catalogue, tensor, rows in sources:
            if wanted := rows[max(strip.start - top, 0) : max(strip.stop - top, 0)]:
                piece = weights.read(catalogue, tensor, slice(wanted.start, wanted.stop), undo_converter=undo_converter)
                _check_finite(piece, tensor, wanted.start)
                pieces.append(piece)
            top += len(rows)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _check_finite(values: np.ndarray, tensor: Tensor, first_row: int) -> None:
    if not (finite := np.isfinite(values)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        raise InputError(
            f"{tensor.name} holds NaN or infinite values, the first at row {first_row + row}, column {column}, "
            "so it cannot be quantized."
        )


def _counterpart(own: _Rows, places: Sequence[Place], original: Catalogue) -> list[_Rows]:
    """The same places in the original, however it spells, fuses or stacks them."""
    tensor, expert = own.tensor, places[0].expert
    offered: dict[str, _Rows] = {}
    for candidate in original.tensors:
        if (candidate.tower, candidate.layer) != (tensor.tower, tensor.layer):
            continue
        if candidate.expert == expert or (expert is not None and expert < (candidate.stacked_experts or 0)):
            theirs = candidate.places(expert or 0)
            offered[candidate.role] = _Rows(original, candidate, range(theirs[0].rows.start, theirs[-1].rows.stop))
            offered |= {place.role: _Rows(original, candidate, place.rows) for place in theirs}
    if "token_embd" in offered:
        offered.setdefault("output", offered["token_embd"])  # a tied head

    roles = [tensor.role] if tensor.role in offered else [place.role for place in places]
    if not all(role in offered for role in roles):
        raise InputError(f"{original.name} has no tensor in the place of {tensor.name}. Is it the same model?")
    sources = [offered[role] for role in roles]
    height, first = sum(len(source.rows) for source in sources), sources[0].tensor
    if height != len(own.rows) or any(_columns(source.tensor) != _columns(tensor) for source in sources):
        raise InputError(
            f"{first.name} of {original.name} is {height} × {_columns(first)}, but {tensor.name} is "
            f"{len(own.rows)} × {_columns(tensor)}. Is it the same model?"
        )
    if any(is_quantized(source.tensor) for source in sources):
        raise InputError(f"{original.name} is not a float original: it stores {first.name} as {first.type}.")
    return sources


def _about_original(tensor: Tensor, source: _Rows, stored_error: float | None) -> list[str]:
    notes = [f"The weights are {source.tensor.name} of {source.catalogue.name}, in {source.tensor.type}."]
    if stored_error is not None:
        notes.append(f"The stored {tensor.type} tensor is {stored_error:.2%} away from them.")
        # b-bit types lose between one and two times 2⁻ᵇ.
        if tensor.bits and stored_error > min(0.95, max(0.02, 4 * 2**-tensor.bits)):
            notes.append(
                f"That is more than {tensor.type} loses, so this is probably not the model that was quantized."
            )
    return notes
