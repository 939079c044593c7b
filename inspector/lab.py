"""The Lab: quantizes one matrix to several schemes, and measures what each loses and gains."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inspector import engine, matrix
from inspector.importance import Importance
from parsers.catalogue import Catalogue, Shape, Tensor
from parsers.errors import InputError
from quantkernels.results import Latency, SchemeResult

__all__ = ["BATCHES", "LabReport", "Latency", "SchemeResult", "quantize", "stream"]

BATCHES = (1, 16, 256)

_SECONDS_PER_CONTENDER = 0.15
_UNSTEADY = 1.5
_BUSY = "The same float matmul took very different times during this run, so the machine was busy. Run it again."


@dataclass(frozen=True, kw_only=True)
class LabReport:
    """What the Lab measured. Its fields are those of `quantscope quantize --json`."""

    tensor: str
    shape: Shape | None
    matrix_shape: Shape  # what ran: one expert of a stack, or a sample of rows
    expert: int | None
    weights: matrix.WeightsKind
    stored_error: float | None
    device: str
    notes: tuple[str, ...]
    results: tuple[SchemeResult, ...] = ()
    refused: tuple[tuple[str, str], ...] = ()  # a scheme that cannot take this matrix, and why


def quantize(
    catalogue: Catalogue,
    tensor: str,
    schemes: Sequence[str],
    *,
    batches: Sequence[int] = BATCHES,
    backend: str | None = None,
    expert: int | None = None,
    original: Catalogue | None = None,
    imatrix: Catalogue | None = None,
) -> LabReport:
    """Quantizes, packs and multiplies a matrix in each scheme, and times it at each batch size.

    `backend` is `triton`, `cpu` or `reference`; by default, Triton where there is a GPU. `original` is the float
    model behind a quantized `catalogue`, to take the weights from. `imatrix` adds an error that is weighted by
    importance. Raises `InputError` if no scheme can run.
    """
    reports = stream(
        catalogue, tensor, schemes, batches=batches, backend=backend, expert=expert, original=original, imatrix=imatrix
    )
    return deque(reports, maxlen=1)[0]


def stream(
    catalogue: Catalogue,
    tensor: str,
    schemes: Sequence[str],
    *,
    batches: Sequence[int] = BATCHES,
    backend: str | None = None,
    expert: int | None = None,
    original: Catalogue | None = None,
    imatrix: Catalogue | None = None,
) -> Iterator[LabReport]:
    """`quantize`, step by step: a report once the weights are read, and a fuller one after each scheme."""
    names = engine.check_schemes([schemes] if isinstance(schemes, str) else schemes)
    batches = engine.check_batches(batches)
    chosen = catalogue.tensor(tensor)
    loaded = matrix.load(catalogue, chosen, expert, original)
    importance, remarks = _importance(imatrix, chosen, loaded.expert)
    hardware = engine.hardware(backend)
    report = LabReport(
        tensor=chosen.name,
        shape=chosen.shape,
        matrix_shape=loaded.values.shape,
        expert=loaded.expert,
        weights=loaded.kind,
        stored_error=loaded.stored_error,
        device=hardware.device,
        notes=loaded.notes + remarks + hardware.notes,
    )
    yield report
    for name in names:
        try:
            result = engine.trial(loaded.values, name, batches, hardware.backends, _SECONDS_PER_CONTENDER, importance)
            report = replace(report, results=(*report.results, result), device=result.device)
        except InputError as error:
            report = replace(report, refused=(*report.refused, (name, str(error))))
        if _BUSY not in report.notes and _unsteady(report.results):
            report = replace(report, notes=(*report.notes, _BUSY))
        if len(report.refused) == len(names):
            raise InputError(" ".join(reason for _, reason in report.refused))
        yield report


def _importance(
    imatrix: Catalogue | None, tensor: Tensor, expert: int | None
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    if imatrix is None:
        return None, ()
    if (rows := Importance(imatrix).of(tensor)) is None:
        return None, (f"{imatrix.name} has no entry that fits this tensor, so there is no weighted error.",)
    row = rows[(expert or 0) if len(rows) > 1 else 0]
    return row, (f"The weighted error counts each column by its importance in {imatrix.name}.",)


def _unsteady(results: Sequence[SchemeResult]) -> bool:
    """Each scheme takes turns with the baseline, so the baseline's repeats show how far timings can be trusted."""
    by_batch = zip(
        *(result.latency for result in results if result.latency and result.device == results[0].device), strict=True
    )
    times = ([entry.baseline_ms for entry in entries] for entries in by_batch)
    return any(max(own) > _UNSTEADY * min(own) for own in times)
