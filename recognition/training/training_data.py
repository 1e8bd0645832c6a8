"""Reads and checks the data of a training run. Importing this module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from capture.datasets.dataset import Dataset
from capture.datasets.directory import open_dataset
from capture.errors import KinegraphError
from capture.source import SourceOptions
from recognition.model import Model
from recognition.training.class_map import ClassMap, read_class_map
from recognition.training.clip_samples import read_clip_samples
from recognition.training.config import TrainingSettings
from recognition.training.samples import SampleStore, count_labels, read_samples
from recognition.training.validation import select_subjects


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The training split of some datasets, in the form that one network reads."""

    samples: SampleStore
    protocols: dict[str, str]
    """The name of the split protocol, by dataset name."""
    class_map: ClassMap | None


def read_training_data(
    paths: Sequence[str | PathLike[str]],
    settings: TrainingSettings,
    options: SourceOptions | None,
    base: Model | None = None,
) -> tuple[TrainingData, TrainingSettings]:
    """Read the training split of each dataset.

    Returns:
        The data, and `settings` with what the data determines: the two-person actions, and the
        input of a network that reads whole clips.
    """
    class_map = read_class_map(Path(settings.class_map)) if settings.class_map else None
    datasets = [open_dataset(path, options) for path in paths]
    protocols = {dataset.name: dataset.resolve_protocol(settings.protocol) for dataset in datasets}
    if settings.shape.clip:
        samples, settings = read_clip_samples(datasets, settings, base)
    else:
        samples, settings = _read_stream_samples(datasets, settings, class_map, base)
    if settings.validation is not None:
        select_subjects(samples, settings.validation)  # Raises if the subjects are unusable.
    return TrainingData(samples, protocols, class_map), settings


def _read_stream_samples(
    datasets: Sequence[Dataset],
    settings: TrainingSettings,
    class_map: ClassMap | None,
    base: Model | None,
) -> tuple[SampleStore, TrainingSettings]:
    """Return the samples, and `settings` with the two-person actions that they contain."""
    requested_mutual_labels = settings.together or ()
    if settings.together is None:
        declared = set[str]().union(*(dataset.mutual_actions for dataset in datasets))
        settings = replace(settings, together=() if class_map else tuple(sorted(declared)))
    samples = read_samples(datasets, settings, class_map)
    labels = set(count_labels(samples))
    if missing := set(requested_mutual_labels) - labels:
        raise KinegraphError(f"No label is {min(missing)!r}, so it cannot be a two-person action.")
    if settings.together and labels.isdisjoint(settings.together):
        # The datasets have two-person actions, but none in a usable training recording.
        settings = replace(settings, together=())
        samples = read_samples(datasets, settings, class_map)
    if base and base.layout is not samples.layout:
        raise KinegraphError(
            f"The base model reads {base.layout.name} joints, "
            f"but the training data has {samples.layout.name} joints."
        )
    return samples, settings
