"""`quantscope show`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from inspector import Catalogue, InputError, Tensor, export, summary
from parsers.catalogue import Tiling
from parsers.wording import magnitude, printable
from views import headline, phrases
from views.commands.terminal import AsJson, Dtype, Source, open_source, say, table

_LEVEL_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold blue"}


def show(
    source: Source,
    rules: Annotated[
        str | None,
        typer.Option(
            "--apply", help="A llama.cpp preset, a recipe or a llama-quantize command line, or a file of one."
        ),
    ] = None,
    dtype: Dtype = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the tensors as CSV.")] = False,
) -> None:
    """List a model's tensors and sum up where its bits went. Reads only headers, or a text that describes the model."""
    if as_json and as_csv:
        raise InputError("Give --json or --csv, not both.")
    catalogue = open_source(source, dtype, rules)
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
    if any(tensor.tilings for tensor in catalogue.tensors):
        rows = (_tiling_row(tensor, tiling) for tensor in catalogue.tensors for tiling in tensor.tilings)
        table(("Role", "Tiling", "Block", "Blocks", "Sampled", "Coverage"), rows, "<<>>>>")
    elif catalogue.tensors:
        table(("Tensor", "Shape", "Type", "BPW", "Size"), map(_tensor_row, catalogue.tensors), "<><>>")
    breakdowns = {"Component": summary.by_component, "Role": summary.by_role, "Type": summary.by_type}
    for heading, shares_of in breakdowns.items():
        if shares := shares_of(catalogue):
            _shares(heading, shares, summary.measure_of(catalogue))
    if catalogue.summary and catalogue.summary.tallies:
        table(("Stated", ""), ([tally.label, phrases.tally(tally)] for tally in catalogue.summary.tallies), "<>")
    if catalogue.rules:
        table(("Rule", "Outcome"), ([rule.modules, rule.outcome] for rule in catalogue.rules), "<<")
    badge = headline.badge(catalogue)
    say((catalogue.name, "bold"), f" ({badge.text})  " if badge else "  ", (phrases.subtitle(catalogue), "dim"))
    for tile in headline.tiles(catalogue):
        say(f"{tile.title}: ", (tile.value, "bold"), f" ({tile.remark})" if tile.remark else "")
    for finding in catalogue.findings:
        say((f"{finding.level}: ", _LEVEL_STYLES[finding.level]), finding.message)


def _tensor_row(tensor: Tensor) -> list[str]:
    amounts = phrases.bpw(tensor.bpw, tensor.basis), phrases.size(tensor.bytes, tensor.basis)
    return [tensor.name, phrases.shape(tensor.shape), tensor.type, *amounts]


def _tiling_row(tensor: Tensor, tiling: Tiling) -> list[str]:
    counts = map(phrases.exact, (tiling.total_blocks, tiling.sampled_blocks))
    return [tensor.name, tiling.label, phrases.shape(tiling.block), *counts, phrases.percent(tiling.coverage)]


def _shares(heading: str, shares: Sequence[summary.Share], measure: summary.Measure) -> None:
    whole = sum(share.amount for share in shares)
    rows = (
        [
            share.label,
            phrases.exact(share.totals.tensors),
            magnitude(share.totals.parameters),
            phrases.bpw(share.totals.bpw, share.totals.basis),
            phrases.size(share.totals.bytes, share.totals.basis),
            phrases.percent(share.amount / whole if whole and getattr(share.totals, measure) is not None else None),
        ]
        for share in shares
    )
    table((heading, "Tensors", "Parameters", "BPW", "Size", "Share"), rows, "<>>>>>")
