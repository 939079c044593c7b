"""Reads a recipe from a llama-quantize command line, from a script that holds one, or from its options alone."""

import re
from collections.abc import Callable

from parsers.catalogue import Finding
from parsers.errors import InputError
from parsers.gguf import presets
from parsers.gguf.rules import script
from parsers.gguf.rules.recipe import Recipe, override, preset_named, type_named, words_of
from parsers.gguf.rules.script import Word
from parsers.gguf.types import BY_NAME
from parsers.wording import shortened

_PROGRAM = re.compile(r"(?:.*[/\\])?(?:llama-)?quantize(?:\.exe)?")
_SIGN = re.compile(r"""(?:^|[\s/\\"'`])(?:llama-)?quantize(?:\.exe)?["']?\s|(?:^|\s)--[a-z]""")
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")
_TYPE_LIKE = re.compile(r"[IT]?Q\d\w*|COPY", re.IGNORECASE)
_THREADS = re.compile(r"\d+|\$.*")
_FLAGS = {"--pure": "is_pure", "--leave-output-tensor": "leaves_output", "--allow-requantize": "may_requantize"}
_IDLE_FLAGS = ("--keep-split", "--dry-run", "--ignore-imatrix-rules")
_KEYS_THAT_MATTER = re.compile(r"\.(head_count|head_count_kv|expert_count|block_count)=")


def matches(text: str) -> bool:
    return _SIGN.search(_COMMENT.sub("", text)) is not None


def parse(text: str, read_file: Callable[[str], str]) -> Recipe:
    """`read_file` gives the text of a file that the command names."""
    arguments, is_whole = _arguments(list(script.commands(text)))
    recipe = Recipe(is_command=is_whole)
    positional: list[Word] = []
    late = []
    for word in (words := iter(arguments)):
        if not word.text.startswith("--"):
            positional.append(word)
            continue
        late += [word.text] if positional and is_whole else []
        if word.text in _FLAGS:
            setattr(recipe, _FLAGS[word.text], True)
        elif word.text not in _IDLE_FLAGS:
            _set_option(recipe, word, next(words, Word("", 0)).text, read_file)
    if positional or is_whole:
        _set_preset(recipe, positional)
    if late:
        message = f"llama-quantize takes options only before the paths. {late[0]} is applied here as if it stood there."
        recipe.findings.append(Finding("warning", message))
    return recipe


def _arguments(commands: list[list[Word]]) -> tuple[list[Word], bool]:
    """Those of the one llama-quantize, and whether there is one. Without it, everything is an argument."""
    found = [
        (word.line, words[position + 1 :])
        for words in commands
        for position, word in enumerate(words)
        if _PROGRAM.fullmatch(word.text) and words[0].text != "echo"
    ]
    if len(found) > 1:
        raise InputError(f"Lines {found[0][0]} and {found[1][0]} both run llama-quantize. Give one command.")
    return (found[0][1], True) if found else ([word for words in commands for word in words], False)


def _set_preset(recipe: Recipe, positional: list[Word]) -> None:
    """INPUT [OUTPUT] TYPE [THREADS]. Either path may be left out."""

    def is_type(word: Word) -> bool:
        return bool(presets.named(word.text)) or word.text.upper() in BY_NAME

    words = list(positional)
    for _ in range(2):
        if len(words) > 1 and not is_type(words[0]) and not _TYPE_LIKE.fullmatch(words[0].text):
            del words[0]
    if not words:
        raise InputError("The command names no preset. It should end in one, such as Q4_K_M.")
    (name, line), *rest = words
    if is_type(words[0]) and not presets.named(name):  # as ik_llama.cpp's presets are named
        recipe.other_type = BY_NAME[name.upper()]
    else:
        recipe.preset = preset_named(f"line {line}", name)
    if extra := rest[1:] if rest and _THREADS.fullmatch(rest[0].text) else rest:
        stray = f"{shortened(extra[0].text, 40)}, at line {extra[0].line}"
        raise InputError(f"{stray}, follows the preset, where only a count of threads may stand.")


def _set_option(recipe: Recipe, word: Word, value: str, read_file: Callable[[str], str]) -> None:
    option, place = word.text, f"{word.text} in line {word.line}"
    if option == "--imatrix":
        recipe.has_imatrix = True
    elif option == "--token-embedding-type":
        recipe.embedding_type = type_named(place, value)
    elif option == "--output-tensor-type":
        recipe.output_type = type_named(place, value)
    elif option == "--tensor-type":
        recipe.overrides.append(override(place, value.replace("\\\\", "\\")))
    elif option == "--tensor-type-file":
        recipe.overrides += [override(*own) for own in words_of(read_file(value), f"{value}, line")]
    elif option == "--custom-q":
        recipe.overrides += [override(*own, keeps_case=True) for own in words_of(value, f"{option}, line")]
    elif option == "--override-kv":
        if _KEYS_THAT_MATTER.search(value):
            message = f"{place} is not followed, and can change the types that a preset chooses."
            recipe.findings.append(Finding("warning", message))
    elif option in ("--include-weights", "--exclude-weights"):
        message = f"{place} is not followed. A tensor that it leaves without an imatrix fails if its type needs one."
        recipe.findings.append(Finding("warning", message))
    else:
        where = f"{shortened(option, 40)} is not known here (line {word.line})"
        raise InputError(f"The option {where}, and may change the result.")
