"""Classification accuracy on trimmed clips, and the mapping of dataset labels to model labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from capture.datasets.dataset import NO_ACTION, UNCERTAIN, Dataset
from capture.errors import KinegraphError
from capture.skeleton.segment import get_label_key
from recognition.model import Model
from recognition.offline.classification import ClipScorer
from recognition.tracks import Track, find_actor_track, read_tracks

NO_PERSON_LABEL = "(nobody seen)"
"""The predicted label of a clip that contains no person."""


@dataclass(frozen=True)
class EvaluationClip:
    """One labeled segment of a test recording."""

    track: Track | None
    """None if the segment contains no person."""
    true_label: str | None
    """The segment's label, mapped to the model's labels. None if the model lacks this action."""
    is_unknown: bool
    """Whether the action is definitely none of the model's."""
    training_subject: str | None
    """The recording's subject or else its name, if the model has seen either."""


@dataclass(frozen=True)
class ClipScore:
    """Top-1 classification metrics."""

    accuracy: float
    count: int
    """Number of scored clips."""
    recall: dict[str, float]
    confusions: list[tuple[str, str, int]]
    """True label, predicted label and count of each error, most frequent first."""
    unknown: int
    """Number of clips that were skipped because the model lacks their label."""
    seen_subjects: list[str]
    """Test subjects that the model was trained on."""


def map_dataset_label(model: Model, dataset: Dataset, label: str) -> str | None:
    """Return the model's label for a `label` of `dataset`, or None if it has none."""
    if dataset.name in model.aliases and label not in model.labels[len(model.trained_labels) :]:
        alias = model.aliases[dataset.name].get(label)
        return alias if alias in model.labels else None
    if label in model.labels:
        return label
    return next(
        (name for name in model.labels if get_label_key(name) == get_label_key(label)), None
    )


def is_unknown_action(model: Model, dataset: Dataset, label: str) -> bool:
    """Return whether `label` is definitely none of the model's actions.

    With a class map, an unmapped label is ambiguous unless the map lists it as unknown.
    """
    if label == UNCERTAIN or is_background_label(model, dataset, label):
        return False
    if dataset.name in model.aliases:
        return model.provenance.is_unknown_label(dataset.name, label)
    return map_dataset_label(model, dataset, label) is None


def is_background_label(model: Model, dataset: Dataset, label: str) -> bool:
    """Return whether `label` marks everyday movement that should raise no event."""
    return label == NO_ACTION or (dataset.name, label) in model.provenance.background_labels


def iter_test_clips(
    datasets: Sequence[Dataset], model: Model, protocol: str | None
) -> Iterator[EvaluationClip]:
    """Yield every labeled segment in the test split of `datasets`."""
    for dataset in datasets:
        for source in dataset.iter_sources("test", protocol):
            info = source.info
            tracks = read_tracks(source, model.layout)
            is_training_subject = model.provenance.includes_source(dataset.name, source)
            for segment in info.labels:
                track = find_actor_track(tracks, segment)
                yield EvaluationClip(
                    track=track and track.slice_time(segment.start, segment.end),
                    true_label=map_dataset_label(model, dataset, segment.label),
                    is_unknown=is_unknown_action(model, dataset, segment.label),
                    training_subject=(info.subject or info.name) if is_training_subject else None,
                )


def score_clips(clips: Iterable[EvaluationClip], scorer: ClipScorer) -> ClipScore:
    """Classify `clips` with `scorer`. A clip that contains no person counts as an error."""
    confusion: Counter[tuple[str, str]] = Counter()
    skipped_count = 0
    training_subjects = set()
    for clip in clips:
        if clip.training_subject is not None:
            training_subjects.add(clip.training_subject)
        if clip.true_label is None:
            skipped_count += 1
        elif clip.track is None:
            confusion[clip.true_label, NO_PERSON_LABEL] += 1
        else:
            predicted_label = scorer.model.labels[int(scorer.compute_scores(clip.track).argmax())]
            confusion[clip.true_label, predicted_label] += 1
    if not confusion:
        raise KinegraphError("No test clip has one of the model's labels.")
    support = Counter(true_label for true_label, _ in confusion.elements())
    return ClipScore(
        accuracy=sum(confusion[label, label] for label in support) / support.total(),
        count=support.total(),
        recall={label: confusion[label, label] / support[label] for label in sorted(support)},
        confusions=[
            (true_label, predicted_label, count)
            for (true_label, predicted_label), count in confusion.most_common()
            if true_label != predicted_label
        ],
        unknown=skipped_count,
        seen_subjects=sorted(training_subjects),
    )
