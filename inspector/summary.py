"""Where the bytes went: by type, by role and along the depth."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from parsers.catalogue import MAIN_TOWER, Catalogue, Tensor, Totals

NORMS, BIASES, VECTORS = "norms", "biases", "other vectors"

_NORM = re.compile(r"norm|(^|[._])(ln|bn)", re.IGNORECASE)

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Share:
    """Some tensors under one label."""

    label: str
    totals: Totals
    bytes_by_type: dict[str, int]  # the largest first

    @classmethod
    def of(cls, label: str, tensors: list[Tensor]) -> "Share":
        sizes: dict[str, int] = defaultdict(int)
        for tensor in tensors:
            sizes[tensor.type] += tensor.bytes or 0
        return cls(label, Totals.of(tensors), dict(sorted(sizes.items(), key=lambda item: -item[1])))

    @property
    def known_bytes(self) -> int:
        return sum(self.bytes_by_type.values())


def grouped(tensors: Iterable[Tensor], key: Callable[[Tensor], Key]) -> dict[Key, list[Tensor]]:
    groups: dict[Key, list[Tensor]] = defaultdict(list)
    for tensor in tensors:
        groups[key(tensor)].append(tensor)
    return dict(groups)


def folded_role(tensor: Tensor) -> str:
    """The role, except that vectors, which are many and tiny, share three."""
    if not tensor.is_vector:
        return tensor.role
    return NORMS if _NORM.search(tensor.role) else BIASES if "bias" in tensor.role else VECTORS


def by_type(catalogue: Catalogue, most: int = 16) -> list[Share]:
    return _largest(grouped(catalogue.tensors, lambda tensor: tensor.type), most)


def by_role(catalogue: Catalogue, most: int = 16) -> list[Share]:
    def label(tensor: Tensor) -> str:
        role = folded_role(tensor)
        return role if tensor.tower == MAIN_TOWER or tensor.is_vector else f"{tensor.tower} · {role}"

    return _largest(grouped(catalogue.tensors, label), most)


def _largest(groups: dict[str, list[Tensor]], most: int) -> list[Share]:
    """At most `most` shares, the largest first; the last may stand for all the rest."""
    shares = sorted((Share.of(*group) for group in groups.items()), key=lambda share: -share.known_bytes)
    if len(shares) <= most:
        return shares
    rest = [tensor for share in shares[most - 1 :] for tensor in groups[share.label]]
    return [*shares[: most - 1], Share.of(f"{len(shares) - most + 1:,} others", rest)]


def narrowest(catalogue: Catalogue) -> list[Tensor]:
    """The matrices of the type with the fewest bits per weight."""
    groups = grouped((tensor for tensor in catalogue.tensors if tensor.bpw and not tensor.is_vector), lambda t: t.type)
    return min(groups.values(), key=lambda tensors: Totals.of(tensors).bpw or 0, default=[])


def typical_matrix(catalogue: Catalogue) -> Tensor | None:
    """A tensor worth looking at first: the largest inside the layers."""
    return max(
        catalogue.tensors,
        key=lambda tensor: (tensor.layer is not None, tensor.is_matrix, tensor.parameters or 0, -(tensor.layer or 0)),
        default=None,
    )
