"""What all visitors share, and what each has of their own."""

from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode

from inspector import InputError, LabReport, Tensor
from inspector.opening import Request
from inspector.table import Query
from parsers.access.locate import tidy
from parsers.access.policy import Policy
from views.page.shelf import Model, Shelf

TABS = ("overview", "tensors", "lab", "metadata")


@dataclass
class Visit:
    """One browser tab's state. Handlers change it in place."""

    request: Request | None = None
    opening: Request | None = None  # the latest that was asked for
    choices: list[Request] = field(default_factory=list)
    tab: str = "overview"
    tensor: int | None = None  # its number in the catalogue
    colour: str = "type"
    query: Query = field(default_factory=Query)
    page: int = 0
    original: Request | None = None
    run: object = None  # stands for the Lab run that may still report
    report: LabReport | None = None
    scheme: str | None = None  # whose outputs and errors are drawn

    def start_over(self, request: Request) -> None:
        """Forgets what belonged to the previous model."""
        self.request, self.tab, self.query, self.page = request, "overview", Query(), 0
        self.tensor = self.original = self.run = self.report = None


class View(NamedTuple):
    """A visit with its model at hand."""

    visit: Visit
    model: Model

    @property
    def selected(self) -> Tensor | None:
        return self.model.numbered(self.visit.tensor)

    def link(self) -> str:
        """The query string that brings this view back. Picked files have no address, so they get none."""
        visit = self.visit
        if not visit.request or visit.request.files:
            return ""
        state = {"a": visit.request.source, "tab": visit.tab, "tensor": self.selected and self.selected.name}
        state["colour"] = visit.colour if visit.colour != "type" else None
        state["original"] = visit.original.source if visit.original else None
        return urlencode({key: value for key, value in state.items() if value}, safe="/:@", errors="replace")


@dataclass(frozen=True)
class Site:
    policy: Policy
    hosted: bool
    start: str | None  # the source that a visit without one begins with
    shelf: Shelf

    def request(self, source: str) -> Request:
        return Request(tidy(source), self.policy)

    def view(self, visit: Visit) -> View:
        if visit.request is None:
            raise InputError("This page has lost its model, probably because the server restarted. Reload the page.")
        return View(visit, self.shelf.get(visit.request))
