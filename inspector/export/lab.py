"""The Lab's results."""

from dataclasses import asdict
from typing import Any

from inspector.export.encoding import SCHEMA, fields, plain
from inspector.lab import LabReport
from quantkernels.results import SchemeResult

# fmt: off
_RESULT_FIELDS = (
    "scheme", "backend", "device", "arithmetic", "bpw", "kernel_bpw", "weight_error", "output_error",
    "output_error_from_weights", "weighted_error", "quantize_ms",
)
# fmt: on


def report_json(report: LabReport) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        **fields(report, ("tensor", "shape", "matrix_shape", "expert", "weights", "stored_error", "device")),
        "notes": list(report.notes),
        "results": [result_json(result) for result in report.results],
        "refused": [{"scheme": scheme, "reason": reason} for scheme, reason in report.refused],
    }


def result_json(result: SchemeResult) -> dict[str, Any]:
    latency = [plain(asdict(entry)) for entry in result.latency]
    return fields(result, _RESULT_FIELDS) | {"latency": latency, "notes": list(result.notes)}
