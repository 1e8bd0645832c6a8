"""Yang 2021's orthogonal-array search: three factors of five levels, in 25 runs instead of 125."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np

from capture.errors import KinegraphError
from capture.source import SourceOptions
from recognition.model import Model
from recognition.training.config import TrainingSettings
from recognition.training.train import train_on_data
from recognition.training.training_data import read_training_data

_LEVEL_COUNT = 5

L25 = tuple(
    (i, j, (i + j) % _LEVEL_COUNT) for i in range(_LEVEL_COUNT) for j in range(_LEVEL_COUNT)
)
"""Level indices by run and factor. Any two columns contain each pair of levels exactly once."""


@dataclass(frozen=True)
class Factor:
    """A hyperparameter, and the mean validation accuracy at each of its levels."""

    name: str
    levels: tuple[float, ...]
    mean_accuracies: tuple[float, ...]

    @property
    def best_level(self) -> float:
        """The level with the highest mean accuracy."""
        return self.levels[int(np.argmax(self.mean_accuracies))]

    @property
    def accuracy_range(self) -> float:
        """The highest mean accuracy minus the lowest, which measures the factor's effect."""
        return max(self.mean_accuracies) - min(self.mean_accuracies)


@dataclass(frozen=True)
class SearchResult:
    """The outcome of a hyperparameter search."""

    factors: tuple[Factor, ...]
    """Sorted by decreasing `accuracy_range`."""
    model: Model
    """Trained with each factor's best level. That combination need not be one of the 25 runs."""


def tune(
    *data: str | PathLike[str],
    settings: TrainingSettings | None = None,
    options: SourceOptions | None = None,
    device: str = "auto",
    progress: Callable[[int, dict[str, float], float], None] | None = None,
) -> SearchResult:
    """Search the learning rate, the batch size, and `bilstm`'s units or else the weight decay.

    Every run is scored on the same held-out training subjects.

    Args:
        *data: Directories or files of labeled recordings.
        settings: The settings that are not searched.
        options: How to read the recordings.
        device: The device to train on.
        progress: Called after each run with its number (from 1), hyperparameters and accuracy.

    Returns:
        The effect of each factor, and a model trained with the best levels.
    """
    training_data, settings = read_training_data(data, settings or TrainingSettings(), options)
    search_space = settings.shape.spec.search_space
    accuracies = []
    for run_number, level_indices in enumerate(L25, 1):
        values = {
            name: levels[index]
            for (name, levels), index in zip(search_space.items(), level_indices, strict=True)
        }
        run_settings = replace(
            _apply_hyperparameters(settings, values), join=False, calibrate=False
        )
        model = train_on_data(training_data, run_settings, options, device)
        accuracy = model.provenance.validation.accuracy
        if accuracy is None:
            raise KinegraphError("There are too few recordings to hold any out for tuning.")
        accuracies.append(accuracy)
        if progress:
            progress(run_number, values, accuracy)
    factors = [
        Factor(name, levels, tuple((np.bincount(column, accuracies) / len(levels)).tolist()))
        for (name, levels), column in zip(search_space.items(), np.array(L25).T, strict=True)
    ]
    best_values = {factor.name: factor.best_level for factor in factors}
    best_settings = _apply_hyperparameters(settings, best_values)
    model = train_on_data(training_data, best_settings, options, device)
    factors.sort(key=lambda factor: -factor.accuracy_range)
    return SearchResult(tuple(factors), model)


def _apply_hyperparameters(
    settings: TrainingSettings, values: dict[str, float]
) -> TrainingSettings:
    return replace(
        settings,
        learning_rate=values["learning_rate"],
        batch=int(values["batch"]),
        weight_decay=values.get("weight_decay", settings.weight_decay),
        shape=replace(settings.shape, units=int(values.get("units", settings.shape.units))),
    )
