"""The Lab's results: a table of schemes, and figures of the one that is picked in it."""

from typing import Any

import gradio as gr

from inspector import Tensor
from inspector.lab import SchemeResult
from views import markup, phrases
from views.figures import lab as figures
from views.page.site import View, Visit
from views.page.wiring import Updates, Wiring, heading, html, plot


class LabResults:
    def __init__(self, wiring: Wiring) -> None:
        self._table = html()
        with gr.Column(visible=False) as self._figures:
            with gr.Row() as self._accuracy:
                with gr.Column(elem_classes="box"):
                    self._outputs_title = html()
                    self._outputs = plot("outputs")
                with gr.Column(elem_classes="box"):
                    self._errors_title = html()
                    self._errors = plot("errors")
            with gr.Column(elem_classes="box") as self._speed_panel:
                self._speed_title = html()
                self._speed = plot("speed")
        self.outputs = [
            *(self._table, self._figures, self._outputs_title, self._outputs, self._errors_title, self._errors),
            *(self._accuracy, self._speed_panel, self._speed_title, self._speed),
        ]
        wiring.on_click("scheme", self._pick, self.outputs)

    def table(self, visit: Visit, selected: Tensor | None = None) -> Updates:
        """Results of another tensor than the `selected` one stay, marked as that."""
        report = visit.report
        if report is None:
            return {self._table: ""}
        earlier = selected is not None and selected.name != report.tensor
        colours = figures.scheme_colours(report.results)
        drawn = markup.render("lab_results", report=report, focus=_focus(visit), colours=colours, earlier=earlier)
        return {self._table: drawn}

    def draw(self, visit: Visit, selected: Tensor | None = None, *, still_timing: bool = False) -> Updates:
        """The figures wait for the last timing, since a browser on this machine would draw them on the same cores."""
        report, focus = visit.report, _focus(visit)
        if report is None or focus is None or still_timing:
            return self.table(visit, selected) | {self._figures: gr.update(visible=False)}
        stand_in = ", stand-in weights" if report.weights == "stand-in" else ""
        worst = phrases.percent(float(focus.error_map.errors.max()))
        return self.table(visit, selected) | {
            self._figures: gr.update(visible=True),
            self._accuracy: gr.update(visible=focus.weight_error is not None),
            self._outputs_title: heading("Original and quantized outputs", f"{focus.scheme}, one token{stand_in}"),
            self._outputs: figures.outputs(focus, figures.scheme_colours(report.results)[focus.scheme]),
            self._errors_title: heading("Where the error falls", f"{focus.scheme}, worst tile {worst}{stand_in}"),
            self._errors: figures.error_map(focus),
            self._speed_panel: gr.update(visible=any(result.latency for result in report.results)),
            self._speed_title: heading("Speed", report.device),
            self._speed: figures.speedups(report.results),
        }

    def _pick(self, view: View, scheme: Any) -> Updates:
        view.visit.scheme = scheme if isinstance(scheme, str) else None
        return self.draw(view.visit, view.selected)


def _focus(visit: Visit) -> SchemeResult | None:
    """The result that was picked, or else the first."""
    results = visit.report.results if visit.report else ()
    return min(results, key=lambda result: result.scheme != visit.scheme, default=None)
