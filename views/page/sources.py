"""The ways to open a model: the box, the file chooser, pasted text, an example, a choice among several, and a link."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import gradio as gr

from inspector import SeveralModelsError, summary
from inspector.opening import Request
from parsers import dtypes
from views import markup
from views.colouring import MODES
from views.page.examples import EXAMPLES
from views.page.shelf import item_at
from views.page.site import TABS, View, Visit
from views.page.wiring import Updates, Wiring, failure, html, notice, streamed
from views.page.workspace import Workspace

_PASTE_HINT = "A gguf-dump, a log, a config, a manifest or a plan"
_MOST_CHOICES = 1000
_PROGRESS_SECONDS = 0.4


class Sources:
    def __init__(self, wiring: Wiring, workspace: Workspace, start_page: gr.HTML) -> None:
        self._wiring, self._site, self._workspace, self._start_page = wiring, wiring.site, workspace, start_page
        self._readers = ThreadPoolExecutor(16, thread_name_prefix="headers")
        with gr.Sidebar(width=270, elem_id="sidebar"):
            html('<a class="brand" href="./">Quantscope</a><p class="quiet">See where the bits went</p>')
            label = "Hub repository" if self._site.hosted else "Path, repository or URL"
            self._box = gr.Textbox(
                label=label, placeholder="hf:org/repo", max_lines=1, elem_id="source", autofocus=True
            )
            button = gr.Button("Open", variant="primary")
            chooser = gr.UploadButton("Choose files", file_count="multiple")
            self._text = gr.Textbox(
                label="Or paste a text", placeholder=_PASTE_HINT, lines=3, max_lines=3, elem_id="text"
            )
            read_text = gr.Button("Read text")
            self._siblings = html()
            html(markup.render("about", hosted=self._site.hosted, examples=EXAMPLES))

        self._settings = wiring.settings([self._box, self._siblings, start_page, *workspace.outputs], long=True)
        gr.on([self._box.submit, button.click], self._typed, [wiring.visit, self._box], **self._settings)
        gr.on([self._text.submit, read_text.click], self._pasted, [wiring.visit, self._text], **self._settings)
        wiring.bridge.dtype(self._retyped, [wiring.visit], **self._settings)
        chooser.upload(self._picked, [wiring.visit, chooser], **self._settings)
        wiring.bridge.example(self._example, [wiring.visit], **self._settings)
        wiring.bridge.choice(self._chosen, [wiring.visit], **self._settings)
        wiring.bridge.dismiss(self._dismiss, [wiring.visit], **self._settings)

    def follow_links(self, page: gr.Blocks) -> None:
        page.load(self._linked, [self._wiring.visit], **self._settings)

    @streamed
    def _typed(self, visit: Visit, source: str | None) -> Iterator[Updates]:
        yield from self._open(visit, self._site.request(source or ""))

    @streamed
    def _pasted(self, visit: Visit, text: str | None) -> Iterator[Updates]:
        yield from self._open(visit, Request(text or "", self._site.policy, pasted=True))

    @streamed
    def _retyped(self, visit: Visit, click: gr.EventData) -> Iterator[Updates]:
        """The same source and view with another dtype, or with none."""
        if visit.request:
            request = replace(visit.request, dtype=item_at(dtypes.CHOICES, getattr(click, "value", None)))
            yield from self._open(visit, request, self._site.view(visit).state())

    @streamed
    def _picked(self, visit: Visit, paths: list[str] | None) -> Iterator[Updates]:
        files = tuple(map(str, paths or ()))
        yield from self._open(visit, Request("", self._site.policy.granting(*files), files))

    @streamed
    def _example(self, visit: Visit, click: gr.EventData) -> Iterator[Updates]:
        if example := item_at(EXAMPLES, getattr(click, "value", None)):
            yield from self._open(visit, self._site.request(example.source))

    @streamed
    def _chosen(self, visit: Visit, click: gr.EventData) -> Iterator[Updates]:
        if request := item_at(visit.choices, getattr(click, "value", None)):
            yield from self._open(visit, request)

    @streamed
    def _linked(self, visit: Visit, request: gr.Request) -> Iterator[Updates]:
        link = dict(request.query_params)
        if source := link.get("a") or self._site.start:
            dtype = link.get("dtype") or (None if link.get("a") else self._site.start_dtype)
            yield from self._open(visit, self._site.request(source, dtype), link)
        else:
            yield {self._start_page: gr.update(visible=True)}

    def _dismiss(self, visit: Visit) -> Updates:
        """Also gives up on a source that is still being read."""
        visit.opening = None
        return {self._wiring.notice: "", self._start_page: gr.update(visible=visit.request is None)}

    def _open(self, visit: Visit, request: Request, link: Mapping[str, str] | None = None) -> Iterator[Updates]:
        """Whatever goes wrong, the model that was open and the text that was typed both stay."""
        shards = ""

        def count(done: int, total: int) -> None:
            nonlocal shards
            shards = f" Header {done} of {total}."

        visit.opening = request = replace(request)  # a copy, to tell this attempt from another at the same source
        reading = self._readers.submit(self._site.shelf.read, request, count)
        box = {self._box: request.address or ("" if request.files or request.pasted else gr.skip())}
        while not wait([reading], _PROGRESS_SECONDS).done and visit.opening is request:
            yield box | {self._wiring.notice: notice("working", f"Reading {request.title}…{shards}", close="Cancel")}
            box = {}
        if visit.opening is not request:  # the user has asked for another meanwhile
            return
        try:
            shown = self._show(View(visit, reading.result()), request, link or {})
        except SeveralModelsError as error:
            choices = error.choices[:_MOST_CHOICES]
            visit.choices = [replace(request, source=choice.source) for choice in choices]
            offered = {
                self._wiring.notice: markup.render("choices", message=str(error), choices=choices),
                self._siblings: markup.render("siblings", choices=choices),
                self._start_page: gr.update(visible=False),
            }
            yield box | offered
        except Exception as error:  # whatever it is, the spinner must go
            failed = {self._wiring.notice: failure(error, close="Dismiss")}
            yield box | failed | {self._start_page: gr.update(visible=visit.request is None)}
        else:
            yield box | shown

    def _show(self, view: View, request: Request, link: Mapping[str, str]) -> Updates:
        """If drawing fails, the visit stays with the model that the page still shows."""
        before = vars(view.visit).copy()
        try:
            remark = self._restore(view, request, link)
            shown = self._workspace.opened(view)
        except Exception:
            vars(view.visit).update(before)
            raise
        shown |= {self._wiring.notice: remark, self._start_page: gr.update(visible=False)}
        is_sibling = any(replace(choice, dtype=request.dtype) == request for choice in view.visit.choices)
        return shown if is_sibling else shown | {self._siblings: ""}

    def _restore(self, view: View, request: Request, link: Mapping[str, str]) -> str:
        """Starts the visit over on a new model, as the link has it. Returns a notice about what the link lacks."""
        visit, catalogue = view.visit, view.model.catalogue
        wanted = link.get("tensor")
        linked = catalogue.by_name.get(wanted or "")
        tensor = linked or summary.typical_matrix(catalogue)
        visit.start_over(request)
        visit.tensor = view.model.number(tensor) if tensor else None
        visit.tab = link["tab"] if link.get("tab") in TABS else visit.tab
        visit.colour = link["colour"] if link.get("colour") in MODES else None
        visit.original = self._site.request(link["original"]) if link.get("original") else None
        if wanted and not linked:
            return notice("warning", f"The link selects {wanted}, which this model lacks.", close="Dismiss")
        return ""
