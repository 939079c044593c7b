"""What all visitors share, and what each has of their own."""

from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode

from inspector import InputError, LabReport, Tensor
from inspector.opening import Request
from inspector.table import Query
from parsers.access import pasted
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
    colour: str | None = None  # None leaves it to the model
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
        """The query string that brings this view back. Picked files and pasted text have none."""
        visit = self.visit
        if not visit.request or not visit.request.address:
            return ""
        state = {"a": visit.request.address, **self.state(), "dtype": visit.request.dtype}
        return urlencode({key: value for key, value in state.items() if value}, safe="/:@", errors="replace")

    def state(self) -> dict[str, str]:
        """What a link holds besides the source."""
        visit, tensor = self.visit, self.selected
        original = visit.original.address if visit.original else None
        state = {"tab": visit.tab, "tensor": tensor and tensor.name, "colour": visit.colour, "original": original}
        return {key: value for key, value in state.items() if value}


@dataclass(frozen=True)
class Site:
    policy: Policy
    hosted: bool
    start: str | None  # the source that a visit without one begins with
    shelf: Shelf
    start_dtype: str | None = None

    def request(self, source: str, dtype: str | None = None) -> Request:
        return Request(source if pasted.is_text(source) else tidy(source), self.policy, dtype=dtype)

    def view(self, visit: Visit) -> View:
        if visit.request is None:
            raise InputError("This page has lost its model, probably because the server restarted. Reload the page.")
        return View(visit, self.shelf.get(visit.request))
