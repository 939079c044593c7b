"""Builds an estimated catalogue from a config alone."""

import posixpath

from parsers import estimates, integrity
from parsers.catalogue import Catalogue, Finding, Shape, Tensor
from parsers.errors import InputError
from parsers.hf import config as hf
from parsers.hf import families, qpalette
from parsers.metadata import flattened, text_at
from parsers.naming.places import assign_places
from parsers.text.document import Document

_QUANTIZATION_KEYS = ("quantization_config", "compression_config", "quantization", "quip_params")


def matches(document: Document) -> bool:
    config = document.object
    return bool(text_at(config, "model_type") or "architectures" in config or qpalette.entries(config))


def read(document: Document) -> Catalogue:
    config = document.object
    entries = qpalette.entries(config)
    in_schemes = {qpalette.KEY, "modules", *entries}
    stated_type = hf.float_type(config)
    float_type = stated_type or document.dtype or "F16"
    catalogue = Catalogue(
        name=_title(document),
        kind="config",
        format="Config with Q-Palette quantizers" if entries else "Config",
        tensors=[],
        metadata=flattened({key: own for key, own in config.items() if key not in in_schemes}, "config."),
        findings=document.json_faults(),
        architecture=hf.architecture(config),
    )
    shapes = _shapes(document, catalogue)
    catalogue.takes_dtype = bool(shapes) and stated_type is None
    if any(hf.of_text_model(config).get(key) for key in _QUANTIZATION_KEYS):
        catalogue.findings.append(Finding("warning", "Its quantization is not applied, so types are unknown."))
        catalogue.tensors = [estimates.plain(name, shape, None) for name, shape in shapes.items()]
    else:
        catalogue.tensors = [estimates.plain(name, shape, float_type) for name, shape in shapes.items()]
    if entries:
        _apply_qpalette(document, catalogue, float_type)
    assign_places(catalogue)
    for tensor in catalogue.tensors if entries else ():
        qpalette.mark_fused(tensor, catalogue.architecture)
    hf.infer_tied_head(catalogue, config)
    if catalogue.tensors:
        message = "No weights were read: sizes are estimated from the config."
        if shapes and not stated_type:
            message += f" It names no dtype, so floats count as {float_type}."
        catalogue.findings.append(Finding("info", message))
    return catalogue


def _title(document: Document) -> str:
    if stated := text_at(document.object, "_name_or_path"):
        return stated
    if document.name != "config.json":
        return document.name
    return posixpath.join(document.opener.folder.title, document.file.name)


def _shapes(document: Document, catalogue: Catalogue) -> dict[str, Shape]:
    """Of the float model. In a config that breaks off, a missing key could mean anything, so there are none."""
    try:
        if not document.json.fault:
            return families.shapes(document.object)
    except InputError as error:
        which = "Modules that it does not list are missing" if qpalette.entries(document.object) else "No shapes"
        catalogue.findings.append(Finding("warning", f"{which}: {error}."))
    catalogue.complete = False
    return {}


def _apply_qpalette(document: Document, catalogue: Catalogue, float_type: str) -> None:
    """Each module takes the position of the first one that it replaces."""
    by_module: dict[str, list[Tensor]] = {}
    for tensor in catalogue.tensors:
        by_module.setdefault(tensor.name.rpartition(".")[0], []).append(tensor)
    invalid, misfits = [], []
    for path, entry in qpalette.entries(document.object).items():
        if not document.json.is_whole(entry):
            continue
        if not (modules := isinstance(entry, dict) and qpalette.modules(path, entry, float_type)):
            invalid.append(path)
            continue
        for tensors, replaces in modules:
            floats = sum(by_module[name][0].parameters or 0 for name in replaces if by_module.get(name))
            if catalogue.complete and floats != tensors[0].parameters:
                misfits.append(tensors[0])
            by_module |= {name: tensors if name == replaces[0] else [] for name in replaces}
    left_out = tuple(f"{path}." for path in invalid)
    catalogue.tensors = [own for tensors in by_module.values() for own in tensors if not own.name.startswith(left_out)]
    catalogue.complete &= not invalid
    unknown = [tensor for tensor in catalogue.tensors if tensor.reason]
    catalogue.findings += [
        *integrity.unreadable_entries(invalid, "valid sizes and rates"),
        *integrity.about("warning", misfits, "The architecture has no module of the size that is listed for"),
        *integrity.about("warning", unknown, "The quantizer's class is not known here, so there is no size for"),
    ]
