"""From rules, as someone types them or names their file, to the catalogue that they would make of a model."""

from contextlib import suppress

from parsers import unreadable
from parsers.access.locate import locate, tidy
from parsers.access.opener import Opener
from parsers.access.policy import Policy
from parsers.catalogue import Catalogue
from parsers.errors import InputError, NotFoundError
from parsers.gguf import presets
from parsers.gguf.rules import applying, recipe
from parsers.text import cleanup
from parsers.text.document import Document


def apply(catalogue: Catalogue, rules: str, policy: Policy) -> Catalogue:
    def read_file(source: str) -> str:
        folder, name = locate(tidy(source), policy)
        if name is None:
            raise InputError(f"{source} is a folder, not a file of rules.")
        opener = Opener(folder, policy)
        if not cleanup.is_text((file := opener.open(name)).head):
            raise unreadable.explain(file, "a text of rules")
        return Document(file, opener).raw

    text = rules
    if not ("=" in rules or " --" in f" {rules}" or "\n" in rules.strip() or presets.named(rules.strip())):
        with suppress(NotFoundError):  # then it is the rules themselves, or parsing says what is wrong with it
            text = read_file(rules)
    return applying.apply(catalogue, recipe.parse(cleanup.plain(text), lambda name: cleanup.plain(read_file(name))))
