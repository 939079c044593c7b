"""Says what a file is, when it is not a model that we read."""

import re

from parsers import jsontext
from parsers.access.opener import OpenFile
from parsers.errors import InputError
from parsers.wording import byte_size

_CONVERT = "Convert it to safetensors or GGUF."
_UNPACK = "Unpack it first."
_SIGNATURES: tuple[tuple[bytes | tuple[bytes, ...], str, str], ...] = (
    (b"PK\x03\x04", "a zip archive or a PyTorch checkpoint", f"Pickles are never loaded. {_CONVERT}"),
    ((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), "a pickle", f"Pickles are never loaded. {_CONVERT}"),
    ((b"lmgg", b"fmgg", b"tjgg", b"algg"), "in one of the GGML formats that came before GGUF", _CONVERT),
    (b"\x89HDF", "an HDF5 file", _CONVERT),
    (b"\x93NUMPY", "a NumPy array", _CONVERT),
    ((b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"7z\xbc\xaf", b"BZh"), "compressed", _UNPACK),
)
_HTML = re.compile(r"<(!doctype html|html|head|body)\b", re.IGNORECASE)


def explain(file: OpenFile, wanted: str = "GGUF or safetensors") -> InputError:
    if not file.head:
        return InputError(f"{file.name} is empty (0 bytes). Download or copy it again.")
    for signature, kind, remedy in _SIGNATURES:
        if file.head.startswith(signature):
            return InputError(f"{file.name} is {kind}. {remedy}")
    if not any(file.head):
        return InputError(f"{file.name} starts with nothing but zeros, as an unfinished download does. Fetch it again.")
    text = jsontext.decode(file.head).lstrip()
    if text.startswith("version https://git-lfs"):
        size = re.search(r"^size (\d{1,19})\s*$", text, re.MULTILINE)
        model = f"the {byte_size(int(size[1]))} model" if size else "the model"
        return InputError(
            f"{file.name} is a Git LFS pointer, not {model} itself. Run `git lfs pull`, or open it as hf:org/repo."
        )
    if text.startswith("<") and _HTML.search(text):
        return InputError(
            f"{file.name} is an HTML page, not a model: probably the page that shows the file, or a login page. "
            "Use the download link (on the Hub, /resolve/ instead of /blob/)."
        )
    start = "".join(text[:500].split())
    if start.isprintable() and file.size > 8:
        kind = "JSON" if text.startswith(("{", "[")) else "text"
        return InputError(
            f"{file.name} is {kind}, but not a safetensors index. Open the model's folder or its weights."
        )
    return InputError(f"{file.name} is not {wanted}: it starts with the bytes {file.head[:8].hex(' ')}.")
