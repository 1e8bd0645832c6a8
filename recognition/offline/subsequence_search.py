"""Finds the examples of one taught action in a whole track, best match first.

The streaming matcher must decide without the frames that follow. Here all matches compete.
"""

from bisect import bisect
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from capture.skeleton.frame import Float32Array, Float64Array
from capture.skeleton.segment import Segment
from recognition.examples import encode_sampled_frames
from recognition.few_shot.dtw import DtwTemplates, get_templates
from recognition.model import Model
from recognition.preprocessing.motion_samples import MotionResampler
from recognition.preprocessing.pipeline import FrameFeatures
from recognition.tracks import Track

_FRAMES_PER_BATCH = 512
_MAX_PAUSE_SECONDS = 2.5  # No match spans a longer time without a motion sample.
_START_PADDING_SECONDS = 0.15  # An action starts this long before its first sample.
_END_PADDING_SECONDS = 0.2

# These were selected on PRECOG's training subjects.
_SHARED_FRACTION = 0.1  # The part at each end of a match that may overlap its neighbor.
_FRAGMENT_PENALTY = 0.3  # Per natural logarithm of the factor by which a match is too short.
_QUERY_BONUS = 0.2  # Rejecting a wrong proposal is quicker than finding a missed repetition.


class Match(NamedTuple):
    """A segment, and its dynamic time warping distance from the examples of its label."""

    segment: Segment
    distance: float


class _Candidate(NamedTuple):
    """The samples from index `first` to `last` inclusive, with their distance from each label."""

    first: int
    last: int
    label_distances: Float64Array


def find_matches(
    track: Track, model: Model, label: str, max_distance: float, on_batch: Callable[[], None]
) -> list[Match]:
    """Return the matches of `label` in `track`, sorted by time.

    Args:
        track: The frames to search, in the layout of `model`.
        model: Its examples of other labels compete for each movement.
        label: One of the labels of `model.examples`.
        max_distance: The distance above which a match is discarded.
        on_batch: Called every few hundred frames or samples. An exception cancels the search.
    """
    templates = get_templates(model, track.depth)
    if templates is None:
        return []
    times, samples = _compute_timed_samples(track, model, templates.use_depth, on_batch)
    label_index = model.labels.index(label)
    bonuses = _QUERY_BONUS * (np.arange(len(model.labels)) == label_index)
    candidates = list(_iter_candidates(templates, times, samples, bonuses, on_batch))
    candidates.sort(key=lambda candidate: candidate.label_distances.min())
    boundaries: list[float] = []  # The sorted starts and ends of the accepted candidates.
    matches = []
    for first, last, label_distances in candidates:
        distance = label_distances.item(label_index) + _QUERY_BONUS
        start = max(track.times.item(0), times.item(first) - _START_PADDING_SECONDS)
        end = min(track.times.item(-1), times.item(last) + _END_PADDING_SECONDS)
        margin = _SHARED_FRACTION * (end - start)
        index = bisect(boundaries, start + margin)
        if index % 2 or index != bisect(boundaries, end - margin):
            continue
        boundaries[index:index] = [start + margin, end - margin]
        if distance <= max_distance:
            penalties = templates.compute_label_penalties(samples[first : last + 1])
            if (label_distances + penalties).argmin() == label_index:
                matches.append(Match(Segment(start, end, label, track.person_id), distance))
    return sorted(matches, key=lambda match: match.segment.start)


def _iter_candidates(
    templates: DtwTemplates,
    times: Float64Array,
    samples: Float32Array,
    bonuses: Float64Array,
    on_batch: Callable[[], None],
) -> Iterator[_Candidate]:
    """Yield the best alignment that ends at each sample. `bonuses` lower the labels' distances."""
    for index, (time, sample) in enumerate(zip(times.tolist(), samples, strict=True)):
        if index % _FRAMES_PER_BATCH == 0:
            on_batch()
        if index == 0 or time - times[index - 1] > _MAX_PAUSE_SECONDS:
            costs, start_times = templates.create_state()
        costs, start_times = templates.advance_state(costs, start_times, sample, time)
        first_indices = times.searchsorted(start_times[templates.end_cells]).clip(max=index)
        length_ratios = templates.lengths / (index + 1 - first_indices)
        distances = templates.compute_cell_distances(costs)[templates.end_cells]
        distances += _FRAGMENT_PENALTY * np.log(length_ratios.clip(min=1))
        label_distances = templates.compute_label_distances(distances) - bonuses
        is_best_label = templates.label_indices == label_distances.argmin()
        first_index = first_indices.item(np.where(is_best_label, distances, np.inf).argmin())
        yield _Candidate(first_index, index, label_distances)


def _compute_timed_samples(
    track: Track, model: Model, use_depth: bool, on_batch: Callable[[], None]
) -> tuple[Float64Array, Float32Array]:
    """Return the times and features of the motion samples. Frames are encoded in batches."""
    frames = track.compute_features(model.preprocessing)
    resampler = MotionResampler(track.layout, use_depth)
    results = []
    for start in range(0, len(frames.times), _FRAMES_PER_BATCH):
        on_batch()
        batch = FrameFeatures._make(array[start : start + _FRAMES_PER_BATCH] for array in frames)
        encodings = encode_sampled_frames(model.network, batch)
        results.append(resampler.resample_frames(batch, encodings))
    times, samples = zip(*results, strict=True)
    return np.concatenate(times), np.concatenate(samples)
