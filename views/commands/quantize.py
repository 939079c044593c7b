"""`quantscope quantize`."""

import sys
from typing import Annotated

import typer

from inspector import engine, export, lab
from views import phrases
from views.commands import terminal
from views.commands.terminal import AsJson, Backend, Batches, Dtype, Imatrix, Source, open_source, say, table


def quantize(
    source: Source,
    tensor: Annotated[str, typer.Argument(help="The matrix, by the name that `show` lists.")],
    schemes: Annotated[
        list[str],
        typer.Option("--scheme", help="Q4_0, Q8_0, int8-row, or int{2,3,4,8}-g{32,64,128}[-asym]; repeat for several."),
    ],
    batches: Batches = None,
    backend: Backend = None,
    expert: Annotated[int | None, typer.Option(help="Which expert of a stack. Default: 0.")] = None,
    original: Annotated[
        str | None, typer.Option(help="The float model behind a quantized SOURCE, to take the weights from.")
    ] = None,
    imatrix: Imatrix = None,
    dtype: Dtype = None,
    as_json: AsJson = False,
) -> None:
    """Quantize one matrix, and measure its error and latency."""
    schemes = engine.check_schemes(schemes)
    catalogue = open_source(source, dtype)
    float_model = open_source(original) if original else None
    reports = lab.stream(
        catalogue,
        tensor,
        schemes,
        batches=batches or lab.BATCHES,
        backend=backend,
        expert=expert,
        original=float_model,
        imatrix=open_source(imatrix) if imatrix else None,
    )
    with terminal.working("Reading the weights") as update:
        for done, report in enumerate(reports):  # noqa: B007 - the last report is the result
            update(f"Running {schemes[done]}" if done < len(schemes) else "Done")
    if as_json:
        sys.stdout.write(export.dumps(export.to_json(report)))
        return
    _describe(report)
    if report.weights == "dequantized":
        say(f"To start from the float weights, add --original {catalogue.original or 'SOURCE'}.")
        if catalogue.original:
            say((phrases.PARENT_CAVEAT, "dim"))


def _weighted(error: float | None) -> str:
    return "" if error is None else f" ({phrases.error(error)} weighted)"


def _describe(report: lab.LabReport) -> None:
    say((report.tensor, "bold"), f"  {phrases.shape(report.matrix_shape)}, {phrases.WEIGHTS_KINDS[report.weights]}")
    print()
    errors = (
        [
            result.scheme,
            phrases.bpw(result.bpw),
            phrases.error(result.weight_error) + _weighted(result.weighted_error),
            phrases.error(result.output_error),
            result.backend,
        ]
        for result in report.results
    )
    table(("Scheme", "BPW", "Weight error", "Output error", "Backend"), errors, "<>>><")
    if timed := [result for result in report.results if result.latency]:
        rows = (row for result in timed for row in terminal.latency_cells(result))
        table(terminal.LATENCY_HEADINGS, rows, terminal.LATENCY_ALIGNMENT)
        for result in timed:
            say(phrases.verdict(result))
    for _, reason in report.refused:
        say(("Not run: ", "bold yellow"), reason)
    for note in phrases.lab_notes(report):
        say((note, "dim"))
