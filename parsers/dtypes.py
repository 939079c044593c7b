"""Element types, under the names that safetensors gives them."""

import re

from parsers.errors import InputError
from parsers.wording import shortened

UNKNOWN = "unknown"
FLOATS = ("F32", "F16", "BF16", "F64")
BITS = {
    "F4": 4,
    **dict.fromkeys(("F6_E2M3", "F6_E3M2"), 6),
    **dict.fromkeys(("BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"), 8),
    **dict.fromkeys(("I16", "U16", "F16", "BF16"), 16),
    **dict.fromkeys(("I32", "U32", "F32"), 32),
    **dict.fromkeys(("I64", "U64", "F64", "C64"), 64),
}
CHOICES = ("F32", "F16", "BF16", "F64", "F8_E4M3", "F8_E5M2", "I8", "U8")

_PREFIXES = {"BFLOAT": "BF", "FLOAT": "F", "FP": "F", "UINT": "U", "INT": "I", "COMPLEX": "C"}
_PREFIX = re.compile(rf"^({'|'.join(_PREFIXES)})(?=\d)")
_ALIASES = {"FLOAT": "F32", "HALF": "F16", "DOUBLE": "F64", "F8": "F8_E4M3", "F8_E4M3FN": "F8_E4M3"}


def named(spelling: object) -> str | None:
    """`float16`, `fp16`, `torch.half` and `f16` are all F16."""
    if not isinstance(spelling, str):
        return None
    name = _PREFIX.sub(lambda match: _PREFIXES[match[1]], spelling.strip().rpartition(".")[2].upper())
    name = _ALIASES.get(name, name)
    return name if name in BITS else None


def chosen(spelling: str) -> str:
    name = named(spelling)
    if name is None or BITS[name] % 8:
        raise InputError(f"{shortened(spelling, 40)} is not a dtype. Choose from {', '.join(CHOICES)}.")
    return name


def size(dtype: str | None, elements: int) -> int | None:
    return -(-elements * BITS[dtype] // 8) if dtype in BITS else None
