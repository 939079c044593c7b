"""Measures all that a plan needs, step by step. What is stored is not measured again, so a run can be interrupted."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inspector import engine, tasks
from inspector.importance import Importance
from inspector.lab.feed import default_text
from inspector.planning import items
from inspector.planning.items import Inventory, Item
from inspector.planning.store import Store, key_of
from parsers import samples
from parsers.access.policy import Policy
from parsers.catalogue import Catalogue
from parsers.errors import InputError
from parsers.wording import counted, listed

_MOST_WINDOWS, _LEAST_TOKENS = 32, 64
_GRADIENTS_SHARE = 0.6  # of the progress
_SAVE_SECONDS = 2
_SIGNATURE_VALUES = 4096


@dataclass(frozen=True, eq=False)
class Measurements:
    catalogue: Catalogue
    inventory: Inventory
    losses: Mapping[str, Mapping[str, float]]  # by an item's name, and by type
    sensitivity: Mapping[str, float]  # by an item's name: each weight's loss at an error as large as itself
    imatrix: Catalogue | None
    notes: tuple[str, ...]


class _Gradients(NamedTuple):
    sums: dict[str, np.ndarray]  # for one token
    tokens: int


def measure(
    catalogue: Catalogue, text: str | None, imatrix: Catalogue | None, store: Store, policy: Policy
) -> tasks.Work[Measurements]:
    if reason := items.obstacle(catalogue):
        raise InputError(reason)
    inventory, importance = items.inventory(catalogue), Importance(imatrix) if imatrix else None
    if importance and (faults := [own for own in importance.findings(catalogue) if own.level == "error"]):
        raise InputError(faults[0].message)
    guides = {item.name: _guides(item, importance) for item in inventory.items}
    words = samples.plain_text(default_text() if text is None else text)
    key = key_of(_identity(catalogue), words)
    yield 0.0
    gradients = yield from _gradients(catalogue, inventory, words, store, key, policy)
    sums, unreached = _filled(inventory, gradients.sums)

    from inspector.planning import losses

    key = key_of(key, *(own for each in guides.values() for own in each))
    known, saved = store.load(key), time.monotonic()
    try:
        for done, item in enumerate(inventory.items):
            if item.name not in known:
                yield _GRADIENTS_SHARE + (1 - _GRADIENTS_SHARE) * done / len(inventory.items)
                found = engine.on_its_thread(losses.of_item, catalogue, item, sums[item.name], guides[item.name])
                known[item.name] = np.array(list(found.values()))
            if time.monotonic() - saved > _SAVE_SECONDS:
                store.save(key, known)
                saved = time.monotonic()
    finally:
        store.save(key, known)

    whose = "Quantscope's own text" if text is None else "your text"
    unguided = sum(own[0] is None for own in guides.values())
    notes = [f"Sensitivities are from {gradients.tokens:,} tokens of {whose}."]
    notes += [f"No token reached {listed(unreached)}, which count as the mean of their like."] * bool(unreached)
    if imatrix:
        notes.append(
            f"Errors are measured with {imatrix.name}{f', which lacks {unguided:,} of the tensors' * bool(unguided)}."
        )
    by_type = {own.name: dict(zip(own.sizes, known[own.name].tolist(), strict=False)) for own in inventory.items}
    sensitivity = {own.name: float(known[own.name][-1]) / own.parameters for own in inventory.items}
    return Measurements(catalogue, inventory, by_type, sensitivity, imatrix, tuple(notes))


def _identity(catalogue: Catalogue) -> object:
    """Its commit or its files' sizes and times, its config, and some of its weights."""
    from parsers import weights

    assert catalogue.locator
    files = sorted((name, size, catalogue.locator.versions[name]) for name, size in catalogue.locator.sizes.items())
    last = next(own for own in reversed(catalogue.tensors) if own.is_matrix)
    some = weights.read(catalogue, last, slice(1), slice(_SIGNATURE_VALUES)).tobytes()
    return catalogue.pinned or files, catalogue.metadata, some


def _gradients(
    catalogue: Catalogue, inventory: Inventory, text: str, store: Store, key: str, policy: Policy
) -> tasks.Work[_Gradients]:
    sums = store.load(key)
    done, windows, tokens = sums.pop("progress", np.array([0, 1, 0])).tolist()
    if done < windows:
        from inspector.planning.gradients import WINDOW, Probe
        from parsers import runnable

        width = min(WINDOW, catalogue.architecture.context or WINDOW)
        batches = runnable.windows(runnable.tokenizer_of(catalogue, policy), text, width, _MOST_WINDOWS * width)
        if (tokens := sum(map(len, batches))) < _LEAST_TOKENS:
            raise InputError(
                f"The text has {counted(tokens, 'token')}. Give {_LEAST_TOKENS} at least; 2,000 is better."
            )
        pieces = [piece for item in inventory.items for piece in item.pieces]
        probe = engine.on_its_thread(lambda: Probe(catalogue, pieces, policy, may_use_gpu=engine.owns_gpu()))
        for number in range(done, len(batches)):
            yield _GRADIENTS_SHARE * (number + 1) / (len(batches) + 1)
            for name, own in engine.on_its_thread(probe.measure, batches[number], number).items():
                sums[name] = own + sums.get(name, 0)
            store.save(key, sums | {"progress": np.array([number + 1, len(batches), tokens])})
    return _Gradients({name: own / tokens for name, own in sums.items()}, tokens)


def _filled(inventory: Inventory, sums: Mapping[str, np.ndarray]) -> tuple[dict[str, list[np.ndarray]], list[str]]:
    """For each piece of each item. An expert that no token reached would otherwise look free to ruin."""
    reached: dict[tuple[str, int, int], list[np.ndarray]] = {}
    for item in inventory.items:
        for piece in (own for own in item.pieces if own.key in sums and sums[own.key].any()):
            reached.setdefault((item.role, len(piece.rows), piece.columns), []).append(sums[piece.key])
    filled, unreached, means = {}, [], {kind: np.mean(own, axis=0) for kind, own in reached.items()}
    for item in inventory.items:
        own = [sums[piece.key] if piece.key in sums and sums[piece.key].any() else None for piece in item.pieces]
        mean = means.get((item.role, len(item.pieces[0].rows), item.pieces[0].columns))
        if mean is None:
            raise InputError(f"A text does not reach {item.name}, so its sensitivity cannot be measured.")
        filled[item.name] = [mean if found is None else found for found in own]
        unreached += [item.name] * any(found is None for found in own)
    return filled, unreached


def _guides(item: Item, importance: Importance | None) -> list[np.ndarray | None]:
    """Each piece's row of the imatrix."""
    tables = {id(own.tensor): own.tensor for own in item.pieces}
    rows = {key: importance.of(tensor) if importance else None for key, tensor in tables.items()}
    return [None if (own := rows[id(piece.tensor)]) is None else own[piece.expert % len(own)] for piece in item.pieces]
