"""What the Lab measured: outputs, where the error falls, and speed."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from inspector.lab import SchemeResult
from views import palette, phrases
from views.figures.style import axis, figure

_PLOTTED_OUTPUTS = 64


def scheme_colours(results: Sequence[SchemeResult]) -> dict[str, str]:
    return palette.of_kinds((result.scheme, result.bits) for result in results)


def outputs(result: SchemeResult, colour: str) -> go.Figure:
    """The first outputs of one token before and after, over their difference on a scale of its own."""
    before, after = result.original_outputs[:_PLOTTED_OUTPUTS], result.outputs[:_PLOTTED_OUTPUTS]
    hover = "%{y:.4g}"
    original = {"color": palette.NEUTRAL, "width": 1.5}
    traces = [
        go.Scatter(y=before.tolist(), name="original", mode="lines", line=original, hovertemplate=hover),
        go.Scatter(y=after.tolist(), name=result.scheme, mode="markers", marker_color=colour, hovertemplate=hover),
        go.Bar(
            y=(after - before).tolist(),
            name="difference",
            yaxis="y2",
            marker_color=colour,
            showlegend=False,
            hovertemplate=hover,
        ),
    ]
    return figure(
        traces,
        300,
        showlegend=True,
        hovermode="x",
        xaxis=axis("Output channel", showgrid=False, anchor="y2"),
        yaxis=axis("Output", domain=[0.34, 1]),
        yaxis2=axis("Difference", domain=[0, 0.26], nticks=4),
    )


def error_map(result: SchemeResult) -> go.Figure:
    tiles = result.error_map
    percent = 100 * tiles.errors
    # From zero, so that an even error looks even; and capped, so that a few outliers do not flatten the rest.
    high = max(2 * np.median(percent), np.percentile(percent, 99.5), 1e-3)
    heat_map = go.Heatmap(
        z=percent.round(3).tolist(),
        x=tiles.column_edges.tolist(),
        y=tiles.row_edges.tolist(),
        zmin=0,
        zmax=high,
        colorscale=list(palette.HEAT),
        colorbar={"thickness": 10, "outlinewidth": 0, "ticksuffix": "%"},
        hovertemplate="Around row %{y:.0f}, column %{x:.0f}<br>%{z:.2f}% of the matrix's RMS<extra></extra>",
    )
    rows = axis("Output row", autorange="reversed", showgrid=False)
    return figure([heat_map], 300, xaxis=axis("Input column", showgrid=False), yaxis=rows)


def speedups(results: Sequence[SchemeResult]) -> go.Figure:
    """Bars grow from 1×, the fastest float matmul: up for faster, down for slower."""
    colours = scheme_colours(results)
    traces = [
        go.Bar(
            x=[f"Batch {entry.batch}" for entry in result.latency],
            y=[entry.speedup - 1 for entry in result.latency],
            base=1,
            name=result.scheme,
            marker_color=colours[result.scheme],
            text=[f"{entry.speedup:.2f}×" for entry in result.latency],
            textposition="outside",
            cliponaxis=False,
            hovertext=[
                f"<b>{result.scheme}</b> {phrases.milliseconds(entry.ms)}<br>"
                f"{entry.baseline} {phrases.milliseconds(entry.baseline_ms)}"
                for entry in result.latency
            ],
            hoverinfo="text",
        )
        for result in results
        if result.latency
    ]
    ratios = [1.0, *(entry.speedup for result in results for entry in result.latency)]
    level = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "line": {"color": palette.NEUTRAL}}
    return figure(
        traces,
        240,
        showlegend=True,
        bargap=0.35,
        bargroupgap=0.08,
        shapes=[level],
        xaxis=axis(showgrid=False),
        yaxis=axis(
            "Speed ÷ fastest float",
            ticksuffix="×",
            range=[min(0, min(ratios) - 0.15 * max(ratios)), max(ratios) * 1.15],
        ),
    )
