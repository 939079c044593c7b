"""Bytes by role and by type, and BPW along the depth."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from inspector.grid import Grid
from inspector.summary import Share
from parsers.wording import byte_size, counted
from views import palette, phrases
from views.figures.style import axis, figure, label

_BAR_PIXELS = 25
_TOWER_COLOURS = (palette.ACCENT, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")


def byte_bars(shares: Sequence[Share], type_colours: Mapping[str, str]) -> go.Figure:
    """One bar for each share, divided by type."""
    whole = sum(share.known_bytes for share in shares) or 1
    traces = []
    for name, colour in type_colours.items():
        if rows := [row for row, share in enumerate(shares) if name in share.bytes_by_type]:
            sizes = [shares[row].bytes_by_type[name] for row in rows]
            hover = [_hover(shares[row], name) for row in rows]
            traces.append(
                go.Bar(x=sizes, y=rows, orientation="h", marker_color=colour, hovertext=hover, hoverinfo="text")
            )
    longest = max((share.known_bytes for share in shares), default=0) or 1
    amounts = [
        {
            "x": share.known_bytes,
            "y": row,
            "text": _amount(share, whole),
            "showarrow": False,
            "xanchor": "left",
            "xshift": 3,
        }
        for row, share in enumerate(shares)
    ]
    labels = [label(share.label, 28) for share in shares]
    return figure(
        traces,
        _BAR_PIXELS * len(shares) + 12,
        barmode="stack",
        bargap=0.3,
        margin={"l": 4, "r": 118, "t": 6, "b": 6},  # room for the amounts
        annotations=amounts,
        xaxis=axis(visible=False, range=[0, longest]),
        yaxis=axis(tickvals=list(range(len(shares))), ticktext=labels, range=[len(shares) - 0.5, -0.5], showgrid=False),
    )


def _amount(share: Share, whole: int) -> str:
    size = phrases.size(share.totals.bytes, share.totals.basis)
    return size if share.totals.bytes is None else f"{size} · {phrases.percent(share.known_bytes / whole)}"


def _hover(share: Share, type_name: str) -> str:
    totals = share.totals
    overall = f"{counted(totals.tensors, 'tensor')} · {phrases.bpw(totals.bpw, totals.basis)} BPW"
    part = f"<br>{label(type_name)}: {byte_size(share.bytes_by_type[type_name])}" if share.label != type_name else ""
    return f"<b>{label(share.label)}</b><br>{overall}{part}"


def depth(grid: Grid) -> go.Figure:
    """Each layer's BPW, over all of its tensors."""
    traces, values = [], []
    for position, tower in enumerate(grid.towers):
        values += [totals.bpw for totals in tower.depth if totals.bpw is not None]
        hover = [
            f"Layer {layers.start}<br>{phrases.amounts(totals)}"
            for layers, totals in zip(tower.columns, tower.depth, strict=True)
        ]
        traces.append(
            go.Scatter(
                x=[layers.start for layers in tower.columns],
                y=[totals.bpw for totals in tower.depth],
                name=label(tower.name, 30),
                mode="lines+markers",
                line={"shape": "hvh", "width": 2, "color": _TOWER_COLOURS[position % len(_TOWER_COLOURS)]},
                marker_size=5,
                hovertext=hover,
                hoverinfo="text",
            )
        )
    low, high = min(values, default=0), max(values, default=1)
    room = max(0.25, (high - low) * 0.15)  # rounding noise must not look like a difference
    shallow = all(len(tower.columns) <= 12 for tower in grid.towers)
    return figure(
        traces,
        200,
        showlegend=len(traces) > 1,
        xaxis=axis("Layer", showgrid=False, dtick=1 if shallow else None),
        yaxis=axis("BPW", range=[low - room, high + room]),
    )
