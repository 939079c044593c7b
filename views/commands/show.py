"""`quantscope show`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from inspector import Catalogue, InputError, Tensor, export, summary
from parsers.wording import counted, printable
from views import phrases
from views.commands.terminal import AsJson, Source, open_source, say, table

_LEVEL_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold blue"}


def show(
    source: Source,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the tensors as CSV.")] = False,
) -> None:
    """List a model's tensors and sum up where its bits went. Reads only headers."""
    if as_json and as_csv:
        raise InputError("Give --json or --csv, not both.")
    catalogue = open_source(source)
    if as_json:
        sys.stdout.write(export.dumps(export.to_json(catalogue)))
    elif as_csv:
        sys.stdout.write(export.tensors_csv(catalogue.tensors))
        for finding in catalogue.findings:  # a CSV has no room for them, and these change what it means
            if finding.level == "error":
                print(f"error: {printable(finding.message)}", file=sys.stderr)
    else:
        _describe(catalogue)


def _describe(catalogue: Catalogue) -> None:
    """The summary comes last, where a terminal leaves it in view."""
    if catalogue.tensors:
        table(("Tensor", "Shape", "Type", "BPW", "Size"), map(_tensor_row, catalogue.tensors), "<><>>")
        _shares("Role", summary.by_role(catalogue))
        _shares("Type", summary.by_type(catalogue))
    totals, body = catalogue.totals, catalogue.body_totals
    say((catalogue.name, "bold"), "  ", (phrases.subtitle(catalogue), "dim"))
    say(
        (f"{phrases.bpw(totals.bpw, totals.basis)} BPW", "bold"),
        f", {phrases.bpw(body.bpw, body.basis)} without embeddings and head",
    )
    say(
        f"{phrases.exact(totals.bytes)} bytes ({totals.basis}), {phrases.exact(totals.parameters)} parameters, ",
        counted(totals.tensors, "tensor"),
        "" if catalogue.complete else ", in the part of the model that could be read",
    )
    for finding in catalogue.findings:
        say((f"{finding.level}: ", _LEVEL_STYLES[finding.level]), finding.message)


def _tensor_row(tensor: Tensor) -> list[str]:
    amounts = phrases.bpw(tensor.bpw, tensor.basis), phrases.size(tensor.bytes, tensor.basis)
    return [tensor.name, phrases.shape(tensor.shape), tensor.type, *amounts]


def _shares(heading: str, shares: Sequence[summary.Share]) -> None:
    whole = sum(share.known_bytes for share in shares)
    rows = (
        [
            share.label,
            f"{share.totals.tensors:,}",
            phrases.bpw(share.totals.bpw, share.totals.basis),
            phrases.size(share.totals.bytes, share.totals.basis),
            phrases.percent(share.totals.bytes / whole if whole and share.totals.bytes is not None else None),
        ]
        for share in shares
    )
    table((heading, "Tensors", "BPW", "Size", "Share"), rows, "<>>>>")
