"""The ways in which a text arrives. Each takes clean text and gives the bytes that someone would save or paste."""

import csv
import html
import io
import re
import textwrap

_PAGE_TOP = "Skip to content\nNavigation Menu\nNotifications\nYou must be signed in - Fork 0\n1\n2\n3\n4\n"
_PAGE_END = '\nFooter\n© 2026 Example, Inc.\nTerms | Privacy | "Do not share" my information\n'


def _each_line(change):
    return lambda text: "\n".join(change(number, line) for number, line in enumerate(text.splitlines(), 1)) + "\n"


def _one_column(text):
    saved = io.StringIO()
    csv.writer(saved).writerows([line] for line in text.splitlines())
    return saved.getvalue()


_stamped = _each_line(lambda number, line: f"2026-03-01T10:{number // 60 % 60:02}:{number % 60:02}.1234567Z {line}")

_CHANGES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "old-mac": lambda text: text.replace("\n", "\r"),
    "trailing-spaces": _each_line(lambda _, line: f"{line}  "),
    "no-final-line-break": str.rstrip,
    "colours": _each_line(lambda _, line: f"\x1b[1;32m{line}\x1b[0m\x1b[K"),
    "coloured-numbers": lambda text: re.sub(r"\d+", "\x1b[36m\\g<0>\x1b[39m", text),
    "iso-stamps": _stamped,
    "bracket-stamps": _each_line(lambda _, line: f"[10:15:02] {line}"),
    "logger-stamps": _each_line(lambda _, line: f"2026-03-01 10:15:02,123 - INFO - {line}"),
    "llama-stamps": _each_line(lambda _, line: f"0.00.049.441 I {line}"),
    "line-numbers": _each_line(lambda number, line: f"{number:6}\t{line}"),
    "no-break-spaces": lambda text: text.replace(" ", "\xa0"),
    "curly-quotes": lambda text: re.sub(r'"([^"]*)"', r"“\1”", text),
    "chat": lambda text: f'Hi! Here\'s my {{"odd": output}}, 5" wide [sic]:\n\n```\n{text}\n```\nAny ideas? Thanks :}}',
    "chat-quote": _each_line(lambda _, line: f"> {line}"),
    "page-furniture": lambda text: _PAGE_TOP + text + _PAGE_END,
    "html-page": lambda text: f"<!DOCTYPE html><script>a={{}}</script><h1>Paste</h1><pre>{html.escape(text)}</pre>",
    "breaks-as-spaces": lambda text: text.replace("\n", " "),
    "breaks-dropped": lambda text: text.replace("\n", ""),
    "all-space-collapsed": lambda text: " ".join(text.split()),
    "stamps-on-one-line": lambda text: _stamped(text).replace("\n", " "),
    "chat-on-one-line": lambda text: f"can you look at this? ```{' '.join(text.split())}``` thanks",
    "terminal-wrapped": _each_line(
        lambda _, line: "\n".join(line[start : start + 70] for start in range(0, len(line), 70))
    ),
    "word-wrapped": lambda text: textwrap.fill(
        " ".join(text.split()), 300, break_long_words=False, break_on_hyphens=False
    ),
    "markdown-escapes": lambda text: text.replace("_", "\\_"),
    "html-breaks": lambda text: f"<div>{html.escape(text).replace(chr(10), '<br>')}</div>",
    "numbered-excerpt": lambda text: "file.txt\n" + _each_line(lambda number, line: f"{number + 39} {line}")(text),
    "quoted-on-one-line": lambda text: _each_line(lambda _, line: f"> {line}")(text).replace("\n", " "),
    "spreadsheet-column": _one_column,
}

FORMS = {name: lambda text, change=change: change(text).encode() for name, change in _CHANGES.items()} | {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-without-bom": lambda text: text.encode("utf-16-be"),
    "invalid-utf-8": lambda text: b"\xc4\xff\x81 note\n" + text.encode() + b"\n\xe2\x96",
    "windows-1252": lambda text: text.replace(" ", "\xa0").encode("cp1252", "replace"),
    "spreadsheet-unicode": lambda text: _one_column(text).encode("utf-16"),
}
