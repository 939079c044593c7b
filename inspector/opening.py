"""Opens a model and reads its weights."""

import os
from dataclasses import dataclass

import numpy as np

from inspector import findings
from parsers import resolver, synthetic, weights
from parsers.access.opener import Progress
from parsers.access.policy import OWNER, Policy
from parsers.catalogue import Catalogue

SYNTHETIC_SOURCE = synthetic.SOURCE


@dataclass(frozen=True)
class Request:
    """Everything that decides what an open gives, so it is also the key to cache one by."""

    source: str
    policy: Policy = OWNER
    files: tuple[str, ...] = ()  # picked together; `source` is then one of them, or empty

    def open(self, progress: Progress | None = None) -> Catalogue:
        if self.files:
            catalogue = resolver.resolve_files(self.files, self.source or None, self.policy, progress)
        else:
            catalogue = resolver.resolve(self.source, self.policy, progress)
        catalogue.findings = findings.review(catalogue)
        return catalogue


def open_model(source: str | os.PathLike[str]) -> Catalogue:
    """Reads the headers of a file, a folder, `hf:org/repo[@revision][/path]` or a URL. Reads no weights.

    Raises `SeveralModelsError` if there is a choice of models, and `InputError` if nothing is usable.
    """
    return Request(os.fspath(source)).open()


def read_weights(
    catalogue: Catalogue, tensor: str, rows: slice | None = None, columns: slice | None = None
) -> np.ndarray:
    """Part of a tensor as a float32 matrix, `[out, in]`, with all axes but the last flattened into rows."""
    if not all(span is None or isinstance(span, slice) for span in (rows, columns)):
        raise TypeError("rows and columns are slices, such as slice(0, 8)")
    return weights.read(catalogue, catalogue.tensor(tensor), rows or slice(None), columns or slice(None))
