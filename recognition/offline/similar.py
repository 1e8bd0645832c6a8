"""Proposes the unlabeled repetitions of an action that is labeled somewhere in a library."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, zip_longest
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from capture.errors import KinegraphError
from capture.skeleton.segment import Segment, compute_overlap, get_label_key
from capture.sources.factory import open_source
from recognition.examples import Example, create_example
from recognition.few_shot.teach import MAX_EXAMPLE_SECONDS
from recognition.model import Model, load_model
from recognition.offline.subsequence_search import find_matches
from recognition.tracks import read_labeled_tracks, read_tracks

_MAX_QUERY_EXAMPLE_COUNT = 12
_MAX_OTHER_EXAMPLE_COUNT = 4  # Per other action.
_MAX_OTHER_ACTION_COUNT = 40
_MAX_LABELED_FRACTION = 0.3
# The largest distance of a proposal, at sensitivity 0 and 1. Their mean was selected on PRECOG's
# training subjects.
_STRICT_DISTANCE = 1.4
_LENIENT_DISTANCE = 2.6


class Proposal(NamedTuple):
    """A segment of the recording at `path`. A lower `distance` is more like the examples."""

    path: Path
    segment: Segment
    distance: float


def find_similar(
    recordings: Iterable[str | PathLike[str]],
    action: str,
    *,
    sensitivity: float = 0.5,
    on_progress: Callable[[float], None] = lambda _: None,
) -> list[Proposal]:
    """Find the movements that resemble the labels of `action` and have no label yet.

    The labels of other actions are counterexamples. The shipped model encodes the frames.

    Args:
        recordings: The recordings that supply the examples and are searched.
        action: An action that is labeled in at least one of `recordings`, in any letter case.
        sensitivity: In [0, 1]. A higher value proposes less similar movements too.
        on_progress: Repeatedly receives the fraction of the recordings that has been searched.
            An exception from it cancels the search.

    Returns:
        The proposals in the order of `recordings`, and by time within each.
    """
    if not 0 <= sensitivity <= 1:
        raise KinegraphError(f"sensitivity must be between 0 and 1, got {sensitivity}.")
    max_distance = _STRICT_DISTANCE + sensitivity * (_LENIENT_DISTANCE - _STRICT_DISTANCE)
    paths = [Path(recording) for recording in recordings]
    model, label = _teach_labels(paths, action.strip())
    proposals = []
    for index, path in enumerate(paths):
        on_batch = partial(on_progress, index / len(paths))
        with open_source(path) as source:
            matches = [
                match
                for track in read_tracks(source, model.layout)
                for match in find_matches(track, model, label, max_distance, on_batch)
                if not is_labeled(match.segment, source.info.labels)
            ]
        matches.sort(key=lambda match: match.segment.start)
        proposals += [Proposal(path, *match) for match in matches]
    return proposals


def is_labeled(segment: Segment, labels: Iterable[Segment]) -> bool:
    """Return whether one of `labels` covers much of `segment` and may belong to its person."""
    return any(
        label.person in (None, segment.person)
        and compute_overlap((segment.start, segment.end), (label.start, label.end))
        > _MAX_LABELED_FRACTION * (segment.end - segment.start)
        for label in labels
    )


def _teach_labels(paths: Sequence[Path], action: str) -> tuple[Model, str]:
    """Return a model of the actions that are labeled in `paths`, and its spelling of `action`."""
    labels_by_path, label = _select_labels(paths, action)
    base = load_model()
    examples = tuple(_iter_examples(labels_by_path, base))
    if not any(example.clip_label == label for example in examples):
        raise KinegraphError(
            f"No label of {action!r} can be an example; "
            f"it must contain a movement, and last {MAX_EXAMPLE_SECONDS:g} s at most."
        )
    return replace(base, examples=examples, reports_trained=False, aliases={}), label


def _select_labels(paths: Sequence[Path], action: str) -> tuple[dict[Path, list[Segment]], str]:
    """Select a limited number of labels per action, from as many recordings as possible.

    Returns:
        The labels in the first spelling of each action, and that spelling of `action`.
    """
    query_key = get_label_key(action)
    spellings: dict[str, str] = {}
    groups_by_key: dict[str, dict[Path, list[tuple[Path, Segment]]]] = {query_key: {}}
    for path in paths:
        with open_source(path) as source:
            for label in source.info.labels:
                key = get_label_key(label.label)
                unified_label = replace(label, label=spellings.setdefault(key, label.label))
                groups_by_key.setdefault(key, {}).setdefault(path, []).append((path, unified_label))
    if query_key not in spellings:
        raise KinegraphError(f"No session has the action {action!r}; label one repetition first.")
    labels_by_path = defaultdict(list)
    for key, groups in islice(groups_by_key.items(), 1 + _MAX_OTHER_ACTION_COUNT):
        limit = _MAX_QUERY_EXAMPLE_COUNT if key == query_key else _MAX_OTHER_EXAMPLE_COUNT
        interleaved = filter(None, chain.from_iterable(zip_longest(*groups.values())))
        for path, label in islice(interleaved, limit):
            labels_by_path[path].append(label)
    return labels_by_path, spellings[query_key]


def _iter_examples(labels_by_path: dict[Path, list[Segment]], base: Model) -> Iterator[Example]:
    """Yield an example for each label that is short enough and contains a movement."""
    for path, labels in labels_by_path.items():
        segments = [label for label in labels if label.end - label.start <= MAX_EXAMPLE_SECONDS]
        with open_source(path) as source:
            tracks = read_labeled_tracks(source, base.layout, segments=segments)
        for _, clip in chain.from_iterable(track.iter_clips() for track in tracks):
            example = create_example(clip, base.network, base.preprocessing)
            if example.has_motion:
                yield example
