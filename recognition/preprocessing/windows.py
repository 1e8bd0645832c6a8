"""Selection of the frames that represent a time window.

The candidates are the window's key frames and its last frame, key frame or not. The network reads
a fixed number of them, evenly spaced, with repetitions if there are too few.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from capture.skeleton.frame import Float64Array

IndexArray = NDArray[np.intp]

_BOUNDARY_OFFSET_SECONDS = 0.007  # Keeps frames at common frame rates off the window boundaries.

WINDOW_SECONDS = np.array([0.7, 1.1, 1.6, 2.3, 4.5]) + _BOUNDARY_OFFSET_SECONDS
"""Durations of the windows that each streaming update evaluates."""


@cache
def _get_unit_grid(length: int) -> Float64Array:
    return np.linspace(0, 1, length)


def sample_indices(
    first: IndexArray, last: IndexArray, length: int, jitter: Float64Array | float = 0.0
) -> IndexArray:
    """Sample evenly spaced indices from inclusive ranges.

    Args:
        first: First index of each range, shape (ranges,).
        last: Last index of each range, shape (ranges,).
        length: Number of samples per range.
        jitter: Offset of each sample, in units of the sample spacing.

    Returns:
        Indices of shape (ranges, length). With jitter, they can lie outside their range.
    """
    fractions = _get_unit_grid(length) + jitter / (length - 1)
    positions: Float64Array = first[:, None] + 0.5 + (last - first)[:, None] * fractions
    return positions.astype(np.intp)


def select_window_rows(
    key_rows: IndexArray,
    first_row: IndexArray,
    last_row: IndexArray,
    length: int,
    jitter: Float64Array | float = 0.0,
) -> IndexArray:
    """Select the rows of a preprocessed track that represent each window.

    Args:
        key_rows: Rows of the track's key frames, in ascending order.
        first_row: First row of each window, shape (windows,).
        last_row: Last row of each window, shape (windows,).
        length: Number of frames per window.
        jitter: Sample offsets in [-0.5, 0.5], shape (windows, length).

    Returns:
        Rows of shape (windows, length). Each window ends with its `last_row`.
    """
    first_rank = key_rows.searchsorted(first_row)
    last_rank = key_rows.searchsorted(last_row)
    ranks = sample_indices(first_rank, last_rank, length, jitter)
    ranks = ranks.clip(first_rank[:, None], last_rank[:, None])
    ranks[:, -1] = last_rank
    sampled_rows = key_rows.take(ranks, mode="clip") if len(key_rows) else ranks
    return np.where(ranks == last_rank[:, None], last_row[:, None], sampled_rows)
