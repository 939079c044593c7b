"""Reads what to quantize to: a preset's name, lines of `regex=type`, both, or a llama-quantize command line."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from parsers.errors import InputError
from parsers.gguf import presets
from parsers.gguf.types import BY_NAME, GgmlType
from parsers.wording import counted, shortened

_COMMAND = re.compile(r"""(?:^|[\s/\\"'])(?:llama-)?quantize(?:\.exe)?["']?(?=\s)|^(?=\s*+--[a-z])""")
_CONTINUATION = re.compile(r"[\\^`] *\n")  # of sh, cmd and PowerShell
_IDLE_FLAGS = ("--allow-requantize", "--keep-split", "--dry-run", "--ignore-imatrix-rules")
_IDLE_OPTIONS = ("--include-weights", "--exclude-weights", "--override-kv")


class Override(NamedTuple):
    label: str  # where it stands, and what it says
    pattern: str
    type: GgmlType


@dataclass
class Recipe:
    preset: str | None = None  # without one, tensors that no override names keep their types
    overrides: list[Override] = field(default_factory=list)
    embedding_type: GgmlType | None = None
    output_type: GgmlType | None = None
    leaves_output: bool = False
    is_pure: bool = False
    has_imatrix: bool = False

    @property
    def title(self) -> str:
        """Follows the model's name."""
        count = len(self.overrides) + sum(map(bool, (self.embedding_type, self.output_type, self.leaves_output)))
        words = [
            self.preset and f"as {'pure ' * self.is_pure}{self.preset}",
            count and f"with {counted(count, 'rule')}",
        ]
        return " ".join(word for word in words if word)


def parse(text: str, read_file: Callable[[str], str]) -> Recipe:
    """`read_file` gives the text of a file that a command line names."""
    uncommented = _uncommented(text)
    if command := _COMMAND.search(uncommented):
        return _command_line(uncommented[command.end() :], read_file)
    recipe = Recipe()
    for place, word in _words(text, "line"):
        if "=" in word:
            recipe.overrides.append(_override(place, word))
        else:
            recipe.preset = _preset(place, word)
    if not (recipe.preset or recipe.overrides):
        raise InputError("There are no rules. Give a preset such as Q4_K_M, lines of regex=type, or a command line.")
    return recipe


def is_command(text: str) -> bool:
    return _COMMAND.search(_uncommented(text)) is not None


def _uncommented(text: str) -> str:
    return "\n".join(line for line in text.split("\n") if not line.lstrip().startswith(("#", "```")))


def _words(text: str, unit: str) -> Iterator[tuple[str, str]]:
    """Spaces separate rules, as does a comma after a type. A comment runs to the end of its line."""
    for number, line in enumerate(text.split("\n"), 1):
        rules = re.sub(r"(=\w++),", r"\1 ", re.split(r"(?:^|\s)#|```", line)[0])
        yield from ((f"{unit} {number}", word) for word in re.sub(r"\s*+=\s*+", "=", rules).split())


def _override(place: str, word: str, *, keeps_case: bool = False) -> Override:
    """llama.cpp puts a pattern in lower case, and ik_llama.cpp does not."""
    pattern, _, name = word.partition("=")
    label = f"{place} ({shortened(word, 60)})"
    if not pattern or not name:
        raise InputError(f"The rule at {label} is not of the form regex=type.")
    return Override(label, pattern if keeps_case else pattern.lower(), _type(label, name))


def _type(place: str, name: str) -> GgmlType:
    if kind := BY_NAME.get(name.upper()):
        return kind
    what = "a preset, not a tensor type" if presets.named(name) else "not a tensor type"
    raise InputError(f"{shortened(name, 40)}, at {place}, is {what}. Types are Q4_K, Q8_0, IQ4_XS, F16 and so on.")


def _preset(place: str, name: str) -> str:
    if preset := presets.named(name):
        return preset
    raise InputError(f"{shortened(name, 60)}, at {place}, is not a preset of llama.cpp, a rule (regex=type) or a file.")


def _command_line(arguments: str, read_file: Callable[[str], str]) -> Recipe:
    """Backslashes stay, since patterns and Windows paths have them."""
    lexer = shlex.shlex(_CONTINUATION.sub(" ", arguments), posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        words = iter(list(lexer))
    except ValueError:
        raise InputError("The command line has a quotation mark that is never closed.") from None
    recipe, positional = Recipe(), []
    for word in words:
        if word in ("|", "&&", ";", "#") or word.startswith((">", "2>")):
            break
        if not word.startswith("--"):
            positional.append(word)
        elif word == "--pure":
            recipe.is_pure = True
        elif word == "--leave-output-tensor":
            recipe.leaves_output = True
        elif word not in _IDLE_FLAGS:
            _set_option(recipe, word, next(words, ""), read_file)
    # The paths come first. After the preset, or its number, there may be a count of threads.
    named = [word for word in positional[-2:] if presets.named(word)]
    recipe.preset = _preset("the end of the command", (named or positional or ["Nothing"])[0 if named else -1])
    return recipe


def _set_option(recipe: Recipe, option: str, value: str, read_file: Callable[[str], str]) -> None:
    if option == "--imatrix":
        recipe.has_imatrix = True
    elif option == "--token-embedding-type":
        recipe.embedding_type = _type(option, value)
    elif option == "--output-tensor-type":
        recipe.output_type = _type(option, value)
    elif option == "--tensor-type":
        recipe.overrides.append(_override(option, value.replace("\\\\", "\\")))
    elif option == "--tensor-type-file":
        recipe.overrides += [_override(*word) for word in _words(read_file(value), f"{value}, line")]
    elif option == "--custom-q":
        recipe.overrides += [_override(*word, keeps_case=True) for word in _words(value, f"{option}, line")]
    elif option not in _IDLE_OPTIONS:
        raise InputError(f"The option {shortened(option, 40)} is not known here, and may change the result.")
