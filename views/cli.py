"""The `quantscope` command. Exit status: 0 done, 1 `check` found an error, 2 unusable input."""

import io
import os
import sys
from collections.abc import Sequence

import typer

from inspector import InputError, SeveralModelsError
from parsers.wording import byte_size, printable
from views.commands import bench, blocks, check, compare, open_page, quantize, show

app = typer.Typer(
    help="See where a quantized model's bits went.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("open")(open_page.open_page)
app.command()(show.show)
app.command()(compare.compare)
app.command()(blocks.blocks)
app.command()(check.check)
app.command()(quantize.quantize)
app.command()(bench.bench)


def main(arguments: Sequence[str] | None = None) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows has no × or ≈
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="quantscope")
    except InputError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        for choice in error.choices if isinstance(error, SeveralModelsError) else ():
            size = "" if choice.bytes is None else f"  ({byte_size(choice.bytes)})"
            print(f"  {printable(choice.source)}{size}", file=sys.stderr)
        sys.exit(2)
