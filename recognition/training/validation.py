"""Validation splits of the training samples, and predictions on them."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from capture.errors import KinegraphError
from capture.skeleton.frame import Float32Array
from recognition.model import Model
from recognition.offline.classification import compute_clip_scores
from recognition.tracks import Track
from recognition.training.progress import ValidationPrediction
from recognition.training.samples import Sample, SampleStore, count_labels

# These descriptions are shown to the user and stored in the model file.
_SUBJECT_SPLIT_DESCRIPTION = "held-out subjects"
_SAMPLE_SPLIT_DESCRIPTION = "held-out takes (not other people)"

_MAX_VALIDATION_SAMPLES = 2000
_HOLDOUT_INTERVAL = 5  # One in this many subjects, samples or repetitions is held out.
_MIN_REPETITIONS_FOR_HOLDOUT = 3

ValidationMask = NDArray[np.bool_]
"""True for each sample of a store that is in the validation split."""

_SampleIndices = dict[str, dict[str, "array[int]"]]
"""Sample indices by dataset name and subject."""


@dataclass(frozen=True, eq=False)
class DataSplit:
    """The samples, and which of them are held out for validation."""

    samples: SampleStore
    validation_mask: ValidationMask
    description: str


def split_validation(
    samples: SampleStore, subjects: Sequence[str] | None, rng: np.random.Generator
) -> DataSplit:
    """Select the validation samples.

    Args:
        samples: The training split.
        subjects: The validation subjects. None selects a random fifth of each dataset: whole
            subjects if it has several, and never the last training samples of an action.
        rng: Source of the random selection.
    """
    if subjects is not None:
        mask = select_subjects(samples, subjects)
        return DataSplit(samples, mask, f"subjects {', '.join(subjects)}")
    indices: _SampleIndices = defaultdict(dict)
    for index, sample in enumerate(samples):
        indices[sample.dataset].setdefault(sample.subject, array("i")).append(index)
    is_by_subject = all(len(by_subject) > 1 for by_subject in indices.values())
    description = _SUBJECT_SPLIT_DESCRIPTION if is_by_subject else _SAMPLE_SPLIT_DESCRIPTION
    return DataSplit(samples, _select_random_groups(samples, indices, rng), description)


def select_subjects(samples: SampleStore, subjects: Sequence[str]) -> ValidationMask:
    """Return the mask of `subjects`, or raise if one is absent or none is left for training."""
    sample_subjects = [sample.subject for sample in samples]
    if missing := set(subjects).difference(sample_subjects):
        raise KinegraphError(f"Subject {min(missing)} is not among the training subjects.")
    mask = np.array([subject in subjects for subject in sample_subjects])
    if mask.all():
        raise KinegraphError("validation lists every subject; leave at least one for training.")
    return mask


def _select_random_groups(
    samples: SampleStore, indices: _SampleIndices, rng: np.random.Generator
) -> ValidationMask:
    mask = np.zeros(len(samples), bool)
    remaining_counts = count_labels(samples)
    for by_subject in indices.values():
        subject_groups = [np.array(by_subject[subject]) for subject in sorted(by_subject)]
        # With a single subject, each sample is a group of its own.
        groups = subject_groups if len(subject_groups) > 1 else subject_groups[0][:, None]
        holdout_count = max(1, round(len(groups) / _HOLDOUT_INTERVAL))
        for group_index in rng.permutation(len(groups))[:holdout_count]:
            group = groups[group_index]
            group_counts = count_labels(samples[index] for index in group)
            if all(remaining_counts[label] > count for label, count in group_counts.items()):
                remaining_counts -= group_counts
                mask[group] = True
    return mask


def split_repetitions(samples: SampleStore) -> DataSplit:
    """Hold out every fifth repetition of each action, for when no whole sample can be held out.

    Returns:
        A split of new samples: those of `samples`, cut around each held-out repetition.
    """
    total_counts = count_labels(samples)
    remaining_counts = total_counts.copy()
    parts = []
    mask = []
    for sample in samples:
        segment_mask = []
        for segment in sample.track.labels:
            remaining_counts[segment.label] -= 1
            segment_mask.append(
                total_counts[segment.label] >= _MIN_REPETITIONS_FOR_HOLDOUT
                and remaining_counts[segment.label] % _HOLDOUT_INTERVAL == 0
            )
        for part, is_validation in _split_sample(sample, segment_mask):
            parts.append(part)
            mask.append(is_validation)
    return DataSplit(SampleStore(parts), np.array(mask), _SAMPLE_SPLIT_DESCRIPTION)


def _split_sample(sample: Sample, segment_mask: list[bool]) -> Iterator[tuple[Sample, bool]]:
    """Split `sample` in the gaps around each masked segment. Yield (part, is_validation)."""
    segments = sample.track.labels
    splits = [i for i in range(1, len(segments)) if segment_mask[i] or segment_mask[i - 1]]
    split_times = [(segments[i - 1].end + segments[i].start) / 2 for i in splits]
    index_ranges = pairwise([0, *splits, len(segments)])
    time_ranges = pairwise([-np.inf, *split_times, np.inf])
    for (start, stop), time_range in zip(index_ranges, time_ranges, strict=True):
        track = replace(sample.track.slice_time(*time_range), labels=segments[start:stop])
        if len(track.times):
            yield replace(sample, track=track), segment_mask[start]


def predict_validation(
    model: Model,
    split: DataSplit,
    compute_scores: Callable[[Model, Track], Float32Array] = compute_clip_scores,
    max_sample_count: int = _MAX_VALIDATION_SAMPLES,
) -> tuple[ValidationPrediction, ...]:
    """Classify each segment of the validation samples.

    Args:
        model: The model to validate.
        split: The samples.
        compute_scores: Returns the score of each of `model.labels` for a clip.
        max_sample_count: A larger split is subsampled evenly.
    """
    indices = np.flatnonzero(split.validation_mask)
    predictions = []
    for index in indices[:: 1 + len(indices) // max_sample_count]:
        sample = split.samples[index]
        for segment, clip in sample.track.iter_clips():
            track = sample.track if sample.is_clip else clip
            if segment.label in model.labels and len(track.times):
                label = model.labels[int(compute_scores(model, track).argmax())]
                predictions.append(
                    ValidationPrediction(sample.source, segment, label, sample.subject)
                )
    return tuple(predictions)


def compute_accuracy(predictions: Sequence[ValidationPrediction]) -> float | None:
    """Return the fraction of correct `predictions`, or None if there are none."""
    if not predictions:
        return None
    correct_count = sum(
        prediction.predicted_label == prediction.segment.label for prediction in predictions
    )
    return correct_count / len(predictions)
