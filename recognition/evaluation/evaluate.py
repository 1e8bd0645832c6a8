"""Entry point for evaluating a model on datasets."""

from collections.abc import Sequence
from os import PathLike

from capture.datasets.dataset import Split
from capture.datasets.directory import open_dataset
from capture.errors import KinegraphError
from capture.source import SourceOptions
from recognition.evaluation.clips import ClipScore, iter_test_clips, score_clips
from recognition.evaluation.events import EventScore, score_events
from recognition.evaluation.robustness import StressScore, score_robustness
from recognition.evaluation.streams import StreamScore, score_streams
from recognition.model import Model, open_model
from recognition.offline.classification import ClipScorer
from recognition.streaming.recognizer import Recognizer
from recognition.streaming.spotting import Spotting

DatasetPath = str | PathLike[str]


def evaluate(
    data: DatasetPath | Sequence[DatasetPath],
    model: Model | None = None,
    *,
    protocol: str | None = None,
    continuous: bool = False,
    stress: bool = False,
    events: bool = False,
    split: Split = "test",
    sensitivity: float = 0.5,
    options: SourceOptions | None = None,
    device: str = "auto",
) -> ClipScore | EventScore | StreamScore | StressScore:
    """Evaluate a model on the test split of one or more datasets.

    Args:
        data: Dataset path, or several whose results are pooled.
        model: Model to evaluate. Defaults to the shipped model.
        protocol: Split protocol. Defaults to each dataset's own.
        continuous: Score event detection on untrimmed recordings.
        stress: Score robustness to degraded input, unknown actions and idle people.
        events: Score event recall and false events, per dataset and action.
        split: With `events`, "train" scores the training split of a dataset that the model has not
            seen, so that settings can be chosen without the test split.
        sensitivity: Detection sensitivity in [0, 1], for all modes that detect events.
        options: Options for opening the recordings.
        device: "auto", "cpu", "cuda" or "mps".

    Returns:
        An `EventScore` if `continuous`, a `StressScore` if `stress`, a `StreamScore` if `events`,
        and otherwise a `ClipScore`.
    """
    if sum([continuous, stress, events]) > 1:
        raise KinegraphError("Choose one of continuous, stress and events; got several.")
    if split not in ("train", "test") or (split == "train" and not events):
        raise KinegraphError(f"split must be test, or train together with events; got {split!r}.")
    paths = [data] if isinstance(data, str | PathLike) else data
    datasets = [open_dataset(path, options) for path in paths]
    for dataset in datasets:
        dataset.resolve_protocol(protocol)
    model = model or open_model()
    if not (continuous or stress or events):
        return score_clips(iter_test_clips(datasets, model, protocol), ClipScorer(model, device))
    recognizer = Recognizer(model, device=device, spotting=Spotting(sensitivity))
    if events:
        return score_streams(datasets, recognizer, protocol, split)
    if continuous:
        return score_events(datasets, recognizer, protocol)
    clips_by_dataset = [list(iter_test_clips([dataset], model, protocol)) for dataset in datasets]
    return score_robustness(clips_by_dataset, recognizer)
