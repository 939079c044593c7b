"""Undoes what terminals, chats, web pages, editors and spreadsheets do to a text.

Two things are left to the parsers, because they cannot be undone: other text around the records, and lost line
breaks. So a parser scans for records, and never counts on lines.
"""

import codecs
import html
import json
import re
from html.parser import HTMLParser

_CONTROL_OR_INVALID = re.compile("[\x00-\x07\x0e-\x1a\x1c-\x1f\ufffd]")
_HTML = re.compile(r"<(?:!doctype html|html|head|body|pre|table)\b", re.IGNORECASE)
_TERMINAL_CODES = re.compile(
    r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b]{0,2000}(?:\x07|\x1b\\)|\([A-Z])"
    r"|(?:␛|\^\[|\ufffd)?\[\d{1,3}(?:;\d{1,3}){0,9}m"  # a colour whose escape character did not survive copying
)
_ODD_SPACES = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_INVISIBLE = re.compile("[\x00\x1a\xad\u200b\u200e\u200f\u2060\ufeff]")
_LINE_ENDS = re.compile("\r\n?|[\x85\u2028\u2029]")
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"[,;\t]*')
_HUNK = re.compile(r"^@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@", re.MULTILINE)
_DIFF_MARKS = re.compile(r"^(?:-.*\n?|[+ ])", re.MULTILINE)
_CHAT_QUOTES = re.compile(r"^(?:> ?)+", re.MULTILINE)
_LINE_NUMBER = re.compile(r" *(\d{1,9})(?:[\t ]|$)")
_TIME_STAMP = re.compile(
    r"""(?<!\S)(?<!=\ )(?:
        \[?(?:\d{4}[-/]\d\d[-/]\d\d[T\ ]|\d\d?[-/.]\d\d?(?:[-/.]\d{2,4})?,?\ |[A-Z][a-z]{2}\ +\d\d?\ )?
            \d\d?:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|\ ?[+-]\d\d:?\d\d|\ [AP]M)?\]?
        | \d{1,5}\.\d\d\.\d{3}\.\d{3}  # llama.cpp's own
        | ^\[\ *\d{1,10}\.\d{2,9}s?\]  # seconds since a start
    )(?:[ :|-]{1,3}\[?(?:[IWED]|INFO|WARN(?:ING)?|DEBUG|ERROR)\]?(?:\ -)?(?=[\s:]))?:?(?:[ \t]|$)""",
    re.VERBOSE | re.MULTILINE,
)
_MOST_ODD_SHARE = 0.05
_LEAST_REPEATS = 3  # fewer stamps or line numbers than this are more likely content


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("stray-cp1252", _as_cp1252)


def is_text(head: bytes) -> bool:
    text = head.decode(_encoding(head), "replace")
    odd = len(_CONTROL_OR_INVALID.findall(text)) - head.count(0xA0)  # Windows-1252's no-break space can abound
    return odd <= _MOST_ODD_SHARE * len(text)


def decode(data: bytes | bytearray) -> str:
    """A byte that is not UTF-8 is taken as Windows-1252, and the text around it is left alone."""
    encoding = _encoding(data)
    return data.decode(encoding, "stray-cp1252" if encoding.startswith("utf-8") else "replace")


def _encoding(data: bytes | bytearray) -> str:
    return json.detect_encoding(data) if 0 in data[:256] else "utf-8-sig"


def is_html(text: str) -> bool:
    start = text[:2000].lstrip()
    return start.startswith("<") and _HTML.search(start) is not None


def is_diff(text: str) -> bool:
    return "@@ -" in text and _HUNK.search(text) is not None


def clean(text: str) -> str:
    if is_html(text):
        text = _PageText.of(text)
    elif "-&gt;" in text or ("&quot;" in text and '"' not in text):
        text = html.unescape(text)
    text = _TERMINAL_CODES.sub("", text)
    text = _LINE_ENDS.sub("\n", _ODD_SPACES.sub(" ", _INVISIBLE.sub("", text)))
    if text.count("“") + text.count("”") > text.count('"'):
        text = text.replace("“", '"').replace("”", '"')
    text = _CHAT_QUOTES.sub("", _without_cell_quotes(text))
    if is_diff(text):
        text = _DIFF_MARKS.sub("", text)
    unstamped, stamps = _TIME_STAMP.subn("", text)
    return _without_line_numbers(unstamped if stamps >= _LEAST_REPEATS or _TIME_STAMP.match(text) else text)


def _without_cell_quotes(text: str) -> str:
    """A spreadsheet saves each line as one cell, and quotes those that hold a quote or a separator."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if cell := _QUOTED_CELL.fullmatch(line):
            lines[number] = cell[1].replace('""', '"')
        elif '"' in line and number < len(lines) - 1:  # the last line may be cut off
            return text
    return "\n".join(lines)


def _without_line_numbers(text: str) -> str:
    lines = text.rstrip("\n").split("\n")
    for number, line in enumerate(lines):
        if not (match := _LINE_NUMBER.match(line)) or int(match[1]) != number + 1:
            return text
        lines[number] = line[match.end() :]
    return "\n".join(lines) + "\n" if len(lines) >= _LEAST_REPEATS else text


class _PageText(HTMLParser):
    """The text of a web page as a browser copies it: a tab after each cell, a line break after each block."""

    _BLOCKS = frozenset({"br", "div", "h1", "h2", "h3", "h4", "li", "p", "pre", "textarea", "title", "tr"})

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._inside = ""

    @classmethod
    def of(cls, page: str) -> str:
        parser = cls()
        try:
            parser.feed(page)
            parser.close()
        except AssertionError:  # how it refuses a broken `<![` section
            pass
        return "".join(parser._pieces)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("script", "style", "tr", "td", "th"):
            self._inside = tag
        if tag in self._BLOCKS:
            self._pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th"):
            self._pieces.append("\t")
            self._inside = "tr"
        elif tag in ("script", "style", "tr"):
            self._inside = ""
        if tag in self._BLOCKS:
            self._pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if self._inside not in ("script", "style", "tr"):  # between a row's cells there is only layout
            self._pieces.append(data)
