"""The statistics of a tile, in plain float64 numpy."""

import numpy as np


def statistics(tile, importance=None):
    tile = tile.astype(np.float64)
    groups = [tile[:, start : start + 32] for start in range(0, tile.shape[1], 32)]
    peaks = [np.abs(group).max(axis=1, keepdims=True) for group in groups]
    steps = np.hstack([np.broadcast_to(peak / 7, group.shape) for peak, group in zip(peaks, groups, strict=True)])
    squares, errors = tile**2, (tile - np.rint(tile / steps) * steps) ** 2
    rms, columns, centred = np.sqrt(squares.mean()), np.sqrt(squares.mean(axis=0)), tile - tile.mean()
    figures = {
        "sqnr_db": 10 * np.log10(squares.sum() / errors.sum()),
        "crest": np.sqrt(np.mean(np.square(peaks))) / rms,
        "kurtosis": np.mean(centred**4) / np.mean(centred**2) ** 2 - 3,
        "outlier_share": np.mean(np.abs(tile) > 4 * rms),
        "column_imbalance": columns.max() / np.median(columns),
        "rms": rms,
    }
    if importance is not None:
        figures["weighted_sqnr_db"] = 10 * np.log10((importance * squares).sum() / (importance * errors).sum())
    return figures
