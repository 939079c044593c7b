"""Results as JSON and CSV. Scripts rely on these keys and columns: add to them, but never rename or remove."""

import csv
import io
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple
from itertools import islice
from typing import Any

from inspector import summary
from inspector.lab import LabReport
from parsers.catalogue import Catalogue, Tensor, Totals
from parsers.metadata import LongArray
from parsers.wording import printable
from quantkernels.results import SchemeResult

SCHEMA = 1

_LONGEST_WHOLE_ARRAY = 256  # enough for a value per layer
_FIRST_ITEMS = 16
# fmt: off
_TENSOR_FIELDS = (
    "name", "tower", "layer", "role", "expert", "shape", "parameters", "type", "bits", "activation_bits", "bytes",
    "bpw", "basis", "source_type", "reason", "gguf_name",
)
_RESULT_FIELDS = (
    "scheme", "backend", "device", "arithmetic", "bpw", "kernel_bpw", "weight_error", "output_error",
    "output_error_from_weights", "quantize_ms",
)
# fmt: on
_TILING_COLUMNS = ("tiling", "block", "total_blocks", "sampled_blocks")
_PART_FIELDS = ("name", "file", "offset", "bytes", "dtype", "shape", "element_offset")


def to_json(result: Catalogue | LabReport) -> dict[str, Any]:
    """What `quantscope show --json` or `quantscope quantize --json` prints, as plain Python data."""
    return catalogue_json(result, result.tensors) if isinstance(result, Catalogue) else _report_json(result)


def dumps(document: dict[str, Any]) -> str:
    """ASCII only, so that nothing in a file can act on a terminal. Each item of a top-level list gets one line."""

    def entry(value: Any) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"  {json.dumps(item, allow_nan=False)}" for item in value) + "\n ]"
        return json.dumps(value, allow_nan=False)

    return "{\n" + ",\n".join(f" {json.dumps(key)}: {entry(value)}" for key, value in document.items()) + "\n}\n"


def catalogue_json(catalogue: Catalogue, tensors: Sequence[Tensor]) -> dict[str, Any]:
    """`tensors` may be a selection. The totals are always the whole catalogue's; a selection adds its own."""
    selection = {"selection": asdict(Totals.of(tensors))} if len(tensors) < len(catalogue.tensors) else {}
    quantized = summary.quantized(catalogue)
    return {
        "schema": SCHEMA,
        "kind": catalogue.kind,
        "name": catalogue.name,
        "complete": catalogue.complete,
        "preset": catalogue.preset,
        "totals": asdict(catalogue.totals),
        "totals_without_embeddings": asdict(catalogue.body_totals),
        "totals_quantized": quantized and asdict(quantized.totals) | _fields(quantized, ("bits", "activation_bits")),
        "active_parameters": summary.active_parameters(catalogue),
        **selection,
        "rules": [asdict(rule) for rule in catalogue.rules],
        "summary": [asdict(tally) for tally in catalogue.summary.tallies] if catalogue.summary else None,
        "findings": [asdict(finding) for finding in catalogue.findings],
        "architecture": _plain(asdict(catalogue.architecture)),
        "metadata": _plain(catalogue.metadata),
        "tensors": [_tensor_json(tensor) for tensor in tensors],
    }


def tensors_csv(tensors: Sequence[Tensor]) -> str:
    """A sampling plan gets a row for each tiling."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    planned = any(tensor.tilings for tensor in tensors)
    writer.writerow(_TENSOR_FIELDS + (_TILING_COLUMNS if planned else ()))
    for tensor in tensors:
        cells = [_cell(getattr(tensor, field)) for field in _TENSOR_FIELDS]
        writer.writerows([[*cells, *map(_cell, astuple(tiling))] for tiling in tensor.tilings] or [cells])
    return text.getvalue()


def result_json(result: SchemeResult) -> dict[str, Any]:
    latency = [_plain(asdict(entry)) for entry in result.latency]
    return _fields(result, _RESULT_FIELDS) | {"latency": latency, "notes": list(result.notes)}


def _report_json(report: LabReport) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        **_fields(report, ("tensor", "shape", "matrix_shape", "expert", "weights", "stored_error", "device")),
        "notes": list(report.notes),
        "results": [result_json(result) for result in report.results],
        "refused": [{"scheme": scheme, "reason": reason} for scheme, reason in report.refused],
    }


def _tensor_json(tensor: Tensor) -> dict[str, Any]:
    parts = [_fields(part, _PART_FIELDS) for part in tensor.parts]
    tilings = [_plain(asdict(tiling)) for tiling in tensor.tilings]
    return _fields(tensor, (*_TENSOR_FIELDS, "scheme")) | {"parts": parts, "tilings": tilings}


def _fields(owner: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: _plain(getattr(owner, name)) for name in names}


def _plain(value: Any) -> Any:
    """Folds long arrays, and makes null of the floats that JSON cannot hold."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, LongArray) or len(value) > _LONGEST_WHOLE_ARRAY:
        return {"length": len(value), "first": [_plain(item) for item in islice(value, _FIRST_ITEMS)]}
    return [_plain(item) for item in value]


def _cell(value: Any) -> Any:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    if isinstance(value, str):  # a spreadsheet would run a cell that starts like a formula
        return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + printable(value)
    return value
