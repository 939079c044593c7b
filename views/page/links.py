"""A view as a query string, and back. Picked files, pasted text and very long rules do not travel."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlencode

from inspector import InputError, memory
from inspector.opening import Request
from parsers.metadata import as_count
from views import contrast
from views.colouring import MEASURED_MODES, MODES
from views.page.site import SIDES, TABS, Budget, Site, View, Visit

Link = Mapping[str, str]

_DTYPE_KEYS = {"a": "dtype", "b": "dtype_b"}
_LONGEST_RULES = 4000


def of(view: View) -> str:
    visit = view.visit
    if not (first := visit.sides["a"].source) or not first.address:
        return ""
    link: dict[str, str | None] = {}
    for key, side in visit.sides.items():
        if side.source is None or side.source.address:
            link |= {key: side.source.address, _DTYPE_KEYS[key]: side.source.dtype} if side.source else {}
            link[f"rules_{key}"] = side.rules if len(side.rules) <= _LONGEST_RULES else None
    return encoded(link | state(view))


def encoded(link: Mapping[str, str | None]) -> str:
    return urlencode({key: value for key, value in link.items() if value}, safe="/:@", errors="replace")


def state(view: View) -> dict[str, str]:
    """What a link holds besides sources and rules."""
    visit, tensor, study = view.visit, view.selected, view.visit.study
    budget = zip(("context", "cache", "memory"), visit.budget, Budget(), strict=True)
    own = {
        "side": visit.side if visit.side != "a" else None,
        "tab": visit.tab,
        "tensor": tensor and tensor.name,
        "colour": visit.colour,
        "original": visit.original.address if visit.original else None,
        **{key: str(value) for key, value, usual in budget if value != usual},
        **study.settings,
        "imatrix": study.imatrix and study.imatrix.request.address,
        "plan": study.plan and study.plan.request.address,
    }
    return {key: value for key, value in own.items() if value}


def sources(link: Link, site: Site) -> dict[str, Request]:
    """By side. Without any, those that the app was started with."""
    if link.get("a"):
        return {key: site.request(link[key], link.get(_DTYPE_KEYS[key])) for key in SIDES if link.get(key)}
    dtype = link.get("dtype") or site.start_dtype
    return {key: site.request(source, dtype) for key, source in zip(SIDES, site.starts, strict=False)}


def restore(visit: Visit, link: Link, site: Site) -> None:
    """All but the sources, the rules and the selection. What is not valid stays as it is."""
    visit.side = link["side"] if link.get("side") in SIDES and visit.request_of(link["side"]) else visit.side
    visit.tab = link["tab"] if link.get("tab") in TABS else visit.tab
    visit.colour = link["colour"] if link.get("colour") in MODES | MEASURED_MODES else visit.colour
    visit.original = site.request(link["original"]) if link.get("original") else visit.original
    context, cache_type, gibibytes = visit.budget
    with suppress(KeyError, InputError):
        gibibytes = contrast.gibibytes(link["memory"])
    cache_type = link["cache"] if link.get("cache") in memory.CACHE_TYPES else cache_type
    visit.budget = Budget(as_count(link.get("context")) or context, cache_type, gibibytes)


def restore_study(view: View, link: Link, site: Site) -> list[str]:
    """Once the tensor is selected. Gives what could not be restored, in words."""
    for key in sorted(link):  # an expert before a tile
        view.visit.study.choose(key, link[key], view.selected)
    faults = []
    for key in (key for key in ("imatrix", "plan") if link.get(key)):
        try:
            view.visit.study.attach(request := site.request(link[key]), site.shelf.read(request))
        except InputError as error:
            faults.append(f"The link's {key} is not attached. {error}")
    return faults
