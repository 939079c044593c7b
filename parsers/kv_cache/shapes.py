"""What the tensors of each layer tell about its cache."""

from collections import defaultdict
from functools import cached_property

from parsers.catalogue import MAIN_TOWER, Catalogue, Shape


class Shapes:
    def __init__(self, catalogue: Catalogue) -> None:
        self._tensors = catalogue.tensors
        self.complete = catalogue.complete

    @cached_property
    def _by_layer(self) -> dict[int, dict[str, Shape | None]]:
        found: dict[int, dict[str, Shape | None]] = defaultdict(dict)
        for tensor in self._tensors:
            if tensor.tower == MAIN_TOWER and tensor.layer is not None:
                found[tensor.layer][tensor.role] = tensor.shape
        return dict(found)

    def roles(self) -> list[str]:
        return sorted({role for layer in self._by_layer.values() for role in layer})

    def rows(self, layer: int, role: str) -> int | None:
        shape = self._by_layer.get(layer, {}).get(role)
        return shape[0] if shape else None

    def has(self, layer: int, *prefixes: str) -> bool:
        return any(role.startswith(prefixes) for role in self._by_layer.get(layer, ()))
