"""Results as JSON and CSV. Scripts rely on these keys and columns: add to them, but never rename or remove."""

from typing import Any

from inspector.blocks.report import BlockReport
from inspector.comparing.comparison import Comparison
from inspector.export.blocks import blocks_csv, blocks_json, importance_csv, importance_json, plan_csv, plan_json
from inspector.export.catalogue import catalogue_json, collection_csv, collection_json, findings_json, tensors_csv
from inspector.export.comparison import comparison_json
from inspector.export.encoding import SCHEMA, dumps
from inspector.export.lab import report_json, result_json
from inspector.lab import LabReport
from parsers.catalogue import Catalogue

__all__ = [
    "SCHEMA",
    "blocks_csv",
    "catalogue_json",
    "collection_csv",
    "collection_json",
    "comparison_json",
    "dumps",
    "findings_json",
    "importance_csv",
    "importance_json",
    "plan_csv",
    "plan_json",
    "result_json",
    "tensors_csv",
    "to_json",
]


def to_json(result: BlockReport | Catalogue | Comparison | LabReport) -> dict[str, Any]:
    """What `quantscope show`, `compare`, `blocks` or `quantize` prints with `--json`, as plain Python data."""
    if isinstance(result, BlockReport):
        return blocks_json(result)
    if isinstance(result, Comparison):
        return comparison_json(result)
    return catalogue_json(result, result.tensors) if isinstance(result, Catalogue) else report_json(result)
