"""The Lab tab: choose a matrix and schemes, and run them."""

from collections.abc import Iterator
from typing import Any

import gradio as gr

from inspector import InputError, engine, lab, matrix
from parsers.wording import printable
from views import phrases
from views.page.chooser import TensorChooser
from views.page.lab_results import LabResults
from views.page.site import View, Visit
from views.page.wiring import Updates, Wiring, failure, html, notice, streamed

_FIRST_SCHEMES = ("Q4_0", "int3-g64", "Q8_0")


class LabTab:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        with gr.Column(elem_classes="box"):
            with gr.Row(elem_classes="controls"):
                self.chooser = TensorChooser("Matrix", "matrix", lambda tensor: tensor.is_matrix)
                self._expert = gr.Number(0, label="Expert", precision=0, visible=False, scale=0, min_width=90)
                self._schemes = gr.Dropdown(
                    list(engine.SCHEME_NAMES), value=list(_FIRST_SCHEMES), label="Schemes", multiselect=True, scale=4
                )
                self._run = gr.Button("Run", variant="primary", scale=0, min_width=100, elem_id="run")
                self._stop = gr.Button("Stop", variant="stop", scale=0, min_width=100, elem_id="stop")
            self._advice = html(elem_id="advice")
            with gr.Row(visible=False, elem_classes="controls") as self._offer:
                self._original = gr.Textbox(label="Float original", placeholder="Path, hf:org/repo or URL", max_lines=1)
                self._attach = gr.Button("Attach", scale=0, min_width=100)
            self._hardware = html(elem_id="hardware")
        self._status = html(elem_id="status")
        self._results = LabResults(wiring)
        self.outputs = [
            *(self.chooser.box, self._expert, self._advice, self._offer, self._original),
            *(self._attach, self._status, *self._results.outputs),
        ]

        wiring.on(self._attach.click, self._toggle_original, self.outputs, [self._original])
        wiring.on(self._original.submit, self._attach_original, self.outputs, [self._original])
        settings = wiring.settings([self._status, *self._results.outputs], long=True)
        self._run.click(self._stream, [wiring.visit, self.chooser.box, self._schemes, self._expert], **settings)
        self._stop.click(self._stopped, [wiring.visit], **settings)

    def opened(self, view: View) -> Updates:
        original = view.visit.original.source if view.visit.original else view.model.catalogue.original
        fresh = self.chooser.opened(view) | {self._original: original or ""}
        return self.selected(view) | self._results.draw(view.visit) | self._idle("") | fresh

    def selected(self, view: View) -> Updates:
        catalogue, tensor, attached = view.model.catalogue, view.selected, view.visit.original is not None
        stack = tensor and tensor.stacked_experts
        lent = tensor and matrix.base_with_weights(catalogue, tensor)
        real = lent or (tensor and catalogue.holds_weights(tensor) and not tensor.is_quantized)
        return self._results.table(view.visit, tensor) | {
            **self.chooser.selected(view),
            self._expert: gr.update(visible=bool(stack), value=0, label=f"Expert, 0–{(stack or 1) - 1}"),
            self._advice: _advice(view),
            self._offer: gr.update(visible=attached or bool(tensor and tensor.is_matrix and not real)),
            self._attach: "Detach" if attached else "Attach",
        }

    def show_hardware(self, event: Any) -> None:
        """Finding out imports torch, so it waits for an event of its own."""

        def describe() -> str:
            hardware = engine.hardware()
            return notice("quiet", " ".join([f"Runs on {hardware.device}.", *hardware.notes]))

        event(describe, outputs=self._hardware, show_progress="hidden", api_visibility="private")

    def _toggle_original(self, view: View, source: str | None) -> Updates:
        if view.visit.original is None:
            return self._attach_original(view, source)
        view.visit.original = None
        return self.selected(view) | self._wiring.address(view)

    def _attach_original(self, view: View, source: str | None) -> Updates:
        request, tensor = self._wiring.site.request(source or ""), view.selected
        try:
            original = self._wiring.site.shelf.read(request).catalogue
            if tensor and tensor.is_matrix:
                matrix.check_original(view.model.catalogue, tensor, original)
        except InputError as error:
            return {self._advice: failure(error)}
        view.visit.original = request
        return self.selected(view) | self._wiring.address(view)

    @streamed
    def _stream(
        self, visit: Visit, name: str | None, schemes: list[str] | None, expert: int | None
    ) -> Iterator[Updates]:
        """Runs scheme by scheme, until Stop, another Run or another model takes the visit's `run` away."""
        run = visit.run = object()
        visit.report = None
        yield self._results.draw(visit) | self._busy("Reading the weights…")
        try:
            schemes = engine.check_schemes(schemes or [])
            for done, report in enumerate(self._reports(visit, name or "", schemes, expert)):
                if visit.run is not run:
                    return
                visit.report = report
                if done < len(schemes):
                    progress = f"Running {schemes[done]}, {done + 1} of {len(schemes)}…"
                    yield self._results.draw(visit, still_timing=True) | self._busy(progress)
                if visit.run is not run:
                    return
            yield self._results.draw(visit) | self._idle("")
        except Exception as error:  # whatever it is, the Run button must come back
            if visit.run is run:
                yield self._idle(failure(error))

    def _reports(self, visit: Visit, name: str, schemes: list[str], expert: int | None) -> Iterator[lab.LabReport]:
        site = self._wiring.site
        view = site.view(visit)
        catalogue, selected = view.model.catalogue, view.selected
        # The box holds a name as it is displayed, which the selected tensor's may not be.
        tensor = selected if selected and printable(selected.name) == name else catalogue.tensor(name)
        original = site.shelf.get(visit.original).catalogue if visit.original else None
        expert = expert if tensor.stacked_experts else None
        imatrix = visit.study.imatrix.model.catalogue if visit.study.imatrix else None
        return lab.stream(catalogue, tensor.name, schemes, expert=expert, original=original, imatrix=imatrix)

    def _stopped(self, visit: Visit) -> Updates:
        visit.run = None
        return self._results.draw(visit) | self._idle(notice("info", "Stopped."))

    def _busy(self, message: str) -> Updates:
        return {self._status: notice("working", message)}

    def _idle(self, status: str) -> Updates:
        return {self._status: status}


def _advice(view: View) -> str:
    """What to know before running the selected tensor."""
    catalogue, tensor, attached = view.model.catalogue, view.selected, view.visit.original
    if tensor is None:
        return notice("warning", "This source lists no tensors.")
    if obstacle := matrix.obstacle(catalogue, tensor, has_original=attached is not None):
        needs_only_weights = matrix.obstacle(catalogue, tensor, has_original=True) is None
        return notice("warning", obstacle + " Attach the float original to run it." * needs_only_weights)
    if attached:
        return notice("info", f"The weights will come from the float original, {attached.source}.")
    if base := matrix.base_with_weights(catalogue, tensor):
        return notice("info", f"The rules make it {tensor.type}. The weights will come from {base.name}.")
    if not catalogue.holds_weights(tensor):
        return notice(
            "info",
            "This source has the matrix's shape but not its weights, so it runs on random stand-ins: the latency is "
            "real, the errors are a stand-in's. Attach the float model to use its weights.",
        )
    if not tensor.is_quantized:
        return ""
    return notice(
        "warning",
        f"This tensor is already {tensor.type}, so a scheme's error comes on top of that. Attach the float original "
        f"to start from the real weights. {phrases.PARENT_CAVEAT if catalogue.original else ''}",
    )
