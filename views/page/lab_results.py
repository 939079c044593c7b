"""The Lab's results: a table of schemes, and figures of the one that is picked in it."""

from typing import Any

import gradio as gr

from views import markup
from views.figures import lab as figures
from views.page.site import View, Visit
from views.page.wiring import Updates, Wiring, heading, html, plot


class LabResults:
    def __init__(self, wiring: Wiring) -> None:
        self._table = html()
        with gr.Column(visible=False) as self._figures:
            with gr.Row():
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
            *(self._speed_panel, self._speed_title, self._speed),
        ]
        wiring.on_click("scheme", self._pick, self.outputs)

    def draw(self, visit: Visit, *, still_timing: bool = False) -> Updates:
        """The figures wait for the last timing, since a browser on this machine would draw them on the same cores."""
        report = visit.report
        if report is None:
            return {self._table: "", self._figures: gr.update(visible=False)}
        results = report.results
        focus = next((result for result in results if result.scheme == visit.scheme), results[0] if results else None)
        colours = figures.scheme_colours(results)
        updates = {
            self._table: markup.render("lab_results", report=report, focus=focus, colours=colours),
            self._figures: gr.update(visible=focus is not None and not still_timing),
        }
        if focus is None or still_timing:
            return updates
        return updates | {
            self._outputs_title: heading("Original and quantized outputs", f"{focus.scheme}, one token"),
            self._outputs: figures.outputs(focus, colours[focus.scheme]),
            self._errors_title: heading("Where the error falls", f"{focus.scheme}, tile error ÷ matrix RMS"),
            self._errors: figures.error_map(focus),
            self._speed_panel: gr.update(visible=any(result.latency for result in results)),
            self._speed_title: heading("Speed", report.device),
            self._speed: figures.speedups(results),
        }

    def _pick(self, view: View, scheme: Any) -> Updates:
        view.visit.scheme = scheme if isinstance(scheme, str) else None
        return self.draw(view.visit)
