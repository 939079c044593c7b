"""What to quantize to, and its plain form: a preset's name, rules of `regex=type`, or both."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from parsers.catalogue import Finding
from parsers.errors import InputError
from parsers.gguf import presets
from parsers.gguf.types import BY_NAME, GgmlType
from parsers.wording import counted, shortened

# A comma separates after a type or a preset. Elsewhere it may be a pattern's own, as in {1,2}.
_SEPARATOR = re.compile(r"""(=\w++["']?|^\s*+[A-Za-z]\w++)[,;]""")
_QUOTED = re.compile(r"""(["'`])(.+)\1""")


@dataclass(frozen=True, eq=False)  # a rule that is repeated is another rule
class Override:
    label: str  # where it stands, and what it says
    pattern: str
    type: GgmlType


@dataclass
class Recipe:
    preset: str | None = None
    other_type: GgmlType | None = None  # without a preset, for what no override names; None keeps the source's
    overrides: list[Override] = field(default_factory=list)
    embedding_type: GgmlType | None = None
    output_type: GgmlType | None = None
    leaves_output: bool = False
    is_pure: bool = False
    has_imatrix: bool = False
    may_requantize: bool = False
    is_command: bool = False  # so a flag that is absent will be absent when it runs
    findings: list[Finding] = field(default_factory=list)

    @property
    def title(self) -> str:
        """Follows the model's name."""
        count = len(self.overrides) + sum(map(bool, (self.embedding_type, self.output_type, self.leaves_output)))
        base = self.preset or (self.other_type and self.other_type.name)
        words = [base and f"as {'pure ' * self.is_pure}{base}", count and f"with {counted(count, 'rule')}"]
        return " ".join(word for word in words if word)


def parse(text: str) -> Recipe:
    recipe = Recipe()
    for place, word in words_of(text, "line"):
        if "=" in word:
            recipe.overrides.append(override(place, word))
            continue
        preset = preset_named(place, word)
        if recipe.preset not in (None, preset):
            raise InputError(f"{word}, at {place}, is a second preset, after {recipe.preset}. Give one.")
        recipe.preset = preset
    if not (recipe.preset or recipe.overrides):
        raise InputError("There are no rules. Give a preset such as Q4_K_M, lines of regex=type, or a command line.")
    return recipe


def words_of(text: str, unit: str) -> Iterator[tuple[str, str]]:
    """Each word, after its place. A comment runs to the end of its line."""
    for number, line in enumerate(text.split("\n"), 1):
        rules = re.sub(r"\s*+=\s*+", "=", re.split(r"(?:^|\s)#|```", line)[0])
        for word in _SEPARATOR.sub(r"\1 ", rules).split():
            yield f"{unit} {number}", quoted[2] if (quoted := _QUOTED.fullmatch(word)) else word


def override(place: str, word: str, *, keeps_case: bool = False) -> Override:
    """llama.cpp puts a pattern in lower case, and ik_llama.cpp does not."""
    pattern, _, name = word.partition("=")
    label = f"{place} ({shortened(word, 60)})"
    if not pattern or not name:
        hint = " Paste the lines that set this variable too." * word.startswith("$")
        raise InputError(f"The rule at {label} is not of the form regex=type.{hint}")
    return Override(label, pattern if keeps_case else pattern.lower(), type_named(label, name))


def type_named(place: str, name: str) -> GgmlType:
    if kind := BY_NAME.get(name.upper()):
        return kind
    what = "a preset, not a tensor type" if presets.named(name) else "not a tensor type"
    raise InputError(f"{shortened(name, 40)}, at {place}, is {what}. Types are Q4_K, Q8_0, IQ4_XS, F16 and so on.")


def preset_named(place: str, name: str) -> str:
    if preset := presets.named(name):
        return preset
    hint = " A file of rules must exist, and be named alone." * any(sign in name for sign in "./")
    raise InputError(f"{shortened(name, 60)}, at {place}, is not a preset of llama.cpp or a rule (regex=type).{hint}")
