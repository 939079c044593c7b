"""The Lab's results: a table of schemes, figures of them all, and figures of the one that is picked."""

from typing import Any

import gradio as gr

from inspector import InputError, LabReport, Tensor
from inspector.export.lab import pass_csv, report_csv
from inspector.lab import choices, tradeoffs
from inspector.lab.api import SchemeResult
from views import lab_phrases, markup, phrases
from views.figures import lab as figures
from views.figures import tradeoffs as contests
from views.page.box import Box
from views.page.lab.workbench import Workbench
from views.page.site import View
from views.page.wiring import Updates, Wiring, heading, html


class LabResults:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._table = html()
        with gr.Row(elem_classes=["optional", "level"]):
            self._by_size, self._by_latency = Box("by-size", "scheme"), Box("by-latency", "scheme")
        with gr.Row(elem_classes="optional"):
            self._speed, self._bandwidth = Box("speed", "scheme"), Box("bandwidth", "scheme")
        with gr.Row(elem_classes="optional"):
            self._outputs, self._errors = Box("outputs"), Box("errors")
        self._channels = Box("channels")
        self._boxes = (
            self._by_size,
            self._by_latency,
            self._speed,
            self._bandwidth,
            self._outputs,
            self._errors,
            self._channels,
        )
        self.outputs = [self._table, *(output for box in self._boxes for output in box.outputs)]
        wiring.on_click("scheme", self._pick_scheme, self.outputs)
        wiring.on_click("batch", self._pick_batch, self.outputs)
        wiring.on_click("results", self._export, [])

    def table(self, bench: Workbench, selected: Tensor | None = None) -> Updates:
        """Results of another tensor than the `selected` one stay, marked as that."""
        if (report := bench.report) is None:
            return {self._table: ""}
        drawn = markup.render(
            "lab_results",
            report=report,
            focus=bench.focus,
            colours=figures.scheme_colours(report.results),
            best=lab_phrases.best_for_size(report.results),
            nearest={name: choices.nearest_that_fits(name, report.matrix_shape[1]) for name, _ in report.refused},
            earlier=selected is not None and selected.name != report.tensor,
        )
        return {self._table: drawn}

    def draw(self, bench: Workbench, selected: Tensor | None = None) -> Updates:
        """The figures wait for the last timing, since a browser on this machine would draw them on the same cores."""
        updates = self.table(bench, selected)
        for box in self._boxes:
            updates |= box.hide()
        if bench.report and bench.focus and bench.run is None:
            updates |= self._of_all(bench.report, bench.focus, bench.batch) | self._of_one(bench.report, bench.focus)
        return updates

    def _of_all(self, report: LabReport, focus: SchemeResult, batch: int | None) -> Updates:
        results, updates = report.results, Updates()
        shared = figures.scheme_colours(results), focus.scheme
        remark = f"best trade-offs joined{', stand-in weights' * (report.weights == 'stand-in')}"
        if len(points := tradeoffs.by_size(results)) > 2:
            updates |= self._by_size.show(
                contests.frontier(points, *shared, "Bits per weight", "BPW"), "Error against size", remark
            )
        if not (batches := next(([own.batch for own in result.latency] for result in results if result.latency), [])):
            return updates
        batch = batch if batch in batches else batches[0]
        if len(points := tradeoffs.by_latency(results, batch)) > 2:
            header = markup.render("batch_title", batches=batches, chosen=batch)
            updates |= self._by_latency.under(header, contests.frontier(points, *shared, "Latency, ms", "ms"))
        updates |= self._speed.show(contests.latency_by_batch(results, *shared), "Latency", report.device)
        return updates | self._bandwidth.show(
            contests.bandwidth_by_batch(results, *shared), "Bandwidth reached", "bytes of weights ÷ time"
        )

    def _of_one(self, report: LabReport, focus: SchemeResult) -> Updates:
        if focus.weight_error is None:
            return {}
        name, colour = focus.scheme, figures.scheme_colours(report.results)[focus.scheme]
        stand_in, worst = (
            ", stand-in weights" * (report.weights == "stand-in"),
            phrases.percent(float(focus.error_map.errors.max())),
        )
        updates = self._outputs.show(
            figures.outputs(focus, colour), "Original and quantized outputs", f"{name}, one token{stand_in}"
        )
        updates |= self._errors.show(
            figures.error_map(focus), "Where the error falls", f"{name}, worst tile {worst}{stand_in}"
        )
        if focus.channel_peaks:
            header = heading(
                "Activations before and after the transform",
                f"{name}, {lab_phrases.ACTIVATION_KINDS[report.activations]}",
            )
            updates |= self._channels.under(header, figures.channel_peaks(focus.channel_peaks))
        return updates

    def _pick_scheme(self, view: View, scheme: Any) -> Updates:
        view.visit.lab.scheme = scheme if isinstance(scheme, str) else view.visit.lab.scheme
        return self.draw(view.visit.lab, view.selected)

    def _pick_batch(self, view: View, batch: Any) -> Updates:
        view.visit.lab.batch = batch if isinstance(batch, int) else None
        return self.draw(view.visit.lab, view.selected)

    def _export(self, view: View, what: Any) -> Updates:
        bench = view.visit.lab
        if what == "matmuls" and bench.timed:
            return self._wiring.download("matmuls.csv", pass_csv(bench.timed))
        if what == "schemes" and bench.report:
            return self._wiring.download(f"{bench.report.tensor}-schemes.csv", report_csv(bench.report))
        raise InputError("There is nothing to export until the Lab has run.")
