"""The schemes that a matrix can be quantized to. To add one, write its module and list it here."""

from difflib import get_close_matches

from quantkernels.errors import SchemeError
from quantkernels.schemes import ggml, integer
from quantkernels.schemes.scheme import Scheme

SCHEMES: tuple[Scheme, ...] = (*ggml.SCHEMES, *integer.SCHEMES)

_BY_NAME = {scheme.name.lower(): scheme for scheme in SCHEMES}


def named(name: str) -> Scheme:
    """Names ignore case."""
    if scheme := _BY_NAME.get(name.strip().lower()):
        return scheme
    near = get_close_matches(name.lower(), _BY_NAME, n=1)
    hint = f" The nearest is {_BY_NAME[near[0]].name}." if near else ""
    raise SchemeError(
        f"There is no scheme {name}.{hint} The schemes are Q4_0, Q8_0, int8-row, and int{{2,3,4,8}}-g{{32,64,128}} "
        "with or without -asym."
    )
