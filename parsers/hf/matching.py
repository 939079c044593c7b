"""The ways in which configs name modules. A pattern is a stranger's, so the time that it may take is bounded."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterable
from fnmatch import translate
from typing import Literal

import regex

from parsers.catalogue import Finding
from parsers.hf.modules import Kind, Module
from parsers.wording import listed, shortened

Matcher = Callable[[Module], bool]

_SECONDS_FOR_A_MATCH = 0.25
_SLOW_SECONDS, _SLOW_SECONDS_IN_ALL = 0.001, 3.0  # a sound pattern takes microseconds
_LONGEST_PATTERN = _MOST_REPEATS = 20_000  # counted repeats are unrolled when a pattern is compiled
_COUNTED = re.compile(r"\{(\d{1,9})")
_LAYER_NUMBER = re.compile(r"\\\.([0-9]+)\\\.(?![?*{])")
_MAY_BE_OPTIONAL = re.compile(r"[|(\[]")
_PLAIN = re.compile(r"[\w.]*")


def names(values: object) -> list[str]:
    """The text in what should be a list of it."""
    return [value for value in values if isinstance(value, str) and value] if isinstance(values, list) else []


def of_kind(*kinds: Kind) -> Matcher:
    return lambda module: module.kind in kinds


def both(first: Matcher, second: Matcher) -> Matcher:
    return lambda module: first(module) and second(module)


def exactly(paths: Iterable[str]) -> Matcher:
    known = frozenset(paths)
    return lambda module: not known.isdisjoint(module.spellings)


def under(paths: Iterable[str]) -> Matcher:
    """A module that is listed, or lies in one that is."""
    known = frozenset(path.rstrip(".") for path in paths)

    def matches(module: Module) -> bool:
        return any(parent in known for path in module.spellings for parent in _parents(path))

    return matches


def containing(piece: str) -> Matcher:
    return lambda module: any(piece in path for path in module.spellings)


def _parents(path: str) -> Iterable[str]:
    while path:
        yield path
        path = path.rpartition(".")[0]


class Patterns:
    """Compiles one config's patterns. One that is invalid or too slow matches nothing, and is reported."""

    def __init__(self) -> None:
        self._faults: dict[str, str] = {}
        self._slow_seconds = 0.0

    def regex(self, pattern: str, how: Literal["match", "fullmatch", "search"] = "match", shown: str = "") -> Matcher:
        shown = shown or pattern
        try:
            repeats = math.prod(max(1, int(count)) for count in _COUNTED.findall(pattern[:_LONGEST_PATTERN]))
            if len(pattern) > _LONGEST_PATTERN or repeats > _MOST_REPEATS:
                raise regex.error("it is too large")
            attempt = getattr(regex.compile(pattern), how)
        except (regex.error, RecursionError, OverflowError, ValueError, KeyError):
            self._faults[shown] = "are not valid regular expressions"
            return lambda _: False

        # Rules for single layers come by the hundred. A layer's number, spelled out, rules most modules out at once.
        layer = None if _MAY_BE_OPTIONAL.search(pattern) else _LAYER_NUMBER.search(pattern)
        needed = f".{layer[1]}." if layer else ""

        def matches(module: Module) -> bool:
            if needed not in module.path or shown in self._faults:
                return False
            start = time.thread_time()
            try:
                if self._slow_seconds > _SLOW_SECONDS_IN_ALL:
                    raise TimeoutError
                return any(attempt(path, timeout=_SECONDS_FOR_A_MATCH) for path in module.spellings)
            except TimeoutError:
                self._faults[shown] = "take too long to match"
                return False
            finally:
                if (spent := time.thread_time() - start) > _SLOW_SECONDS:
                    self._slow_seconds += spent

        return matches

    def globs(self, patterns: Collection[str]) -> Matcher:
        """Nearly all are names or `prefix*`, which need no regular expression."""
        simple = {own for own in patterns if _PLAIN.fullmatch(own.removesuffix("*"))}
        exact, prefixes = exactly(simple), tuple(own[:-1] for own in simple if own.endswith("*"))
        others = [self.regex(translate(own), shown=own) for own in patterns if own not in simple]

        def matches(module: Module) -> bool:
            starts = any(path.startswith(prefixes) for path in module.spellings)
            return starts or exact(module) or any(own(module) for own in others)

        return matches

    def as_transformers(self, keys: Iterable[str]) -> Matcher:
        """Each key is a literal suffix, or a regular expression from the start up to a dot."""
        endings = tuple(keys)
        plain = under(key for key in endings if _PLAIN.fullmatch(key))
        others = [
            self.regex(rf"(?:{key})(?:(?<=\.)|(?=\.|$))", shown=key) for key in endings if not _PLAIN.fullmatch(key)
        ]
        return lambda module: module.path.endswith(endings) or plain(module) or any(own(module) for own in others)

    def findings(self) -> list[Finding]:
        by_fault: dict[str, list[str]] = {}
        for pattern, fault in self._faults.items():
            by_fault.setdefault(fault, []).append(shortened(pattern, 80))
        return [
            Finding("error", f"These patterns of the config {fault}, so their rules were not applied: {listed(own)}.")
            for fault, own in by_fault.items()
        ]
