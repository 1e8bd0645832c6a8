"""The epoch loop that all networks share: validation, checkpoints, resumption and progress."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Protocol

import numpy as np
import torch

from capture.errors import KinegraphError
from capture.skeleton.frame import Float64Array
from capture.skeleton.segment import get_label_key
from recognition.model import Model
from recognition.provenance import ValidationSummary
from recognition.training.checkpoint import RunStatus, load_checkpoint, save_checkpoint
from recognition.training.config import TrainingSettings
from recognition.training.distributed import DistributedContext
from recognition.training.operating_point import OperatingPointFit
from recognition.training.progress import Progress, ValidationPrediction
from recognition.training.samples import Sample
from recognition.training.validation import DataSplit, compute_accuracy

logger = logging.getLogger(__name__)

_WARMUP_FRACTION = 0.1
_JOIN_FRACTION = 0.6  # After this fraction of the epochs, an automatic split is trained on too.
_MAX_VALIDATION_COUNT = 10  # A validation takes about as long as an epoch.
_MIN_VALIDATION_COUNT = 4  # Even a short run gets a curve.
_MIN_VALIDATION_INTERVAL = 5
_CHECKPOINT_INTERVAL_SECONDS = 2.0
_SEED_LIMIT = 2**62


@dataclass(frozen=True)
class FitResult:
    """A trained model, and the facts about its run that its provenance records."""

    model: Model
    subjects: dict[str, tuple[str, ...]]
    """The subjects that were trained on, by dataset name."""
    fingerprints: frozenset[str]
    """The fingerprints of the user's recordings that were trained on."""
    validation: ValidationSummary
    device: torch.device


class EpochTrainer(Protocol):
    """A model with its optimizer and its training data, on one device.

    Attributes:
        model: The model whose network is trained in place.
        run_id: Identifies the data and the settings, so that a checkpoint of others is refused.
    """

    model: Model
    run_id: str

    def train_epoch(self, epoch: int, include_validation: bool) -> float:
        """Run `epoch`, which counts from 1, and return its mean loss."""

    def predict_validation(self) -> tuple[ValidationPrediction, ...]:
        """Classify the validation samples."""

    def fit_operating_point(self) -> OperatingPointFit | None:
        """Fit the threshold on the validation samples, if the model detects events."""

    def get_state(self) -> dict[str, torch.Tensor]:
        """Return everything that the next epoch depends on, by checkpoint key."""

    def load_state(self, state: dict[str, torch.Tensor]) -> None:
        """Restore the result of `get_state`. Call this before the first epoch."""


def run_training_loop(
    create_trainer: Callable[[], EpochTrainer],
    split: DataSplit,
    settings: TrainingSettings,
    device: torch.device,
    progress: Callable[[Progress], None] | None,
    base: Model | None,
    checkpoint_path: Path | None,
) -> FitResult:
    """Create a trainer, and run the epochs that `checkpoint_path` has not completed.

    Args:
        create_trainer: Called once, after torch's random generator has been seeded.
        split: The samples that the trainer uses.
        settings: The training settings.
        device: The trainer's device.
        progress: Called after each epoch, in the primary process only.
        base: A model whose weights initialize the network.
        checkpoint_path: A file to resume from if it exists, and to save the state in.
    """
    context = DistributedContext.from_environment()
    rng_devices = [device] if device.type == "cuda" else []
    with context.join_process_group(device), torch.random.fork_rng(rng_devices):
        torch.manual_seed(settings.seed)
        trainer = create_trainer()
        status = _initialize_trainer(trainer, base, checkpoint_path)
        if not context.is_equal_across_ranks(status.epoch, device):
            raise KinegraphError("To resume, every machine needs the same checkpoint file.")
        if not context.is_primary:
            # All processes start from the same weights, but draw different augmentations.
            seed_torch_generator(np.random.default_rng([settings.seed, context.rank, status.epoch]))
        _run_epochs(trainer, status, settings, context, progress, checkpoint_path)
    trainer.model.network.cpu()
    return _summarize_run(trainer.model, status, split, settings, device)


def _initialize_trainer(
    trainer: EpochTrainer, base: Model | None, checkpoint_path: Path | None
) -> RunStatus:
    """Load `checkpoint_path` if it exists, or else the weights of `base`."""
    if checkpoint_path and checkpoint_path.exists():
        status, state = load_checkpoint(checkpoint_path, trainer.run_id)
        trainer.load_state(state)
        logger.debug("Resuming from %s after epoch %d", checkpoint_path, status.epoch)
        return status
    if base:
        _copy_base_weights(base, trainer.model)
    return RunStatus()


def _copy_base_weights(base: Model, model: Model) -> None:
    """Copy the weights of `base`. Only the outputs for labels that it lacks keep their values."""
    network = model.network
    weights = base.network.state_dict()
    indices_by_label = {get_label_key(label): i for i, label in enumerate(base.trained_labels)}
    for name, initial in network.state_dict().items():
        if not any(pattern in name for pattern in network.class_weight_patterns):
            continue
        # The class rows come first. The rows after them are the same for any set of classes.
        base_rows = weights[name].split(network.rows_per_class)
        rows = list(initial.cpu().split(network.rows_per_class)[: len(model.trained_labels)])
        for index, label in enumerate(model.trained_labels):
            if get_label_key(label) in indices_by_label:
                rows[index] = base_rows[indices_by_label[get_label_key(label)]]
        weights[name] = torch.cat([*rows, *base_rows[len(base.trained_labels) :]])
    network.load_state_dict(weights)


def _run_epochs(
    trainer: EpochTrainer,
    status: RunStatus,
    settings: TrainingSettings,
    context: DistributedContext,
    progress: Callable[[Progress], None] | None,
    checkpoint_path: Path | None,
) -> None:
    """Run the epochs after `status.epoch`, and update `status`."""
    holdout_epochs = _count_holdout_epochs(settings)
    validation_epochs = _list_validation_epochs(holdout_epochs)
    resumed_epoch = status.epoch
    start_time = time.monotonic()
    checkpoint_time = start_time
    for epoch in range(resumed_epoch + 1, settings.epochs + 1):
        loss = trainer.train_epoch(epoch, include_validation=epoch > holdout_epochs)
        if not math.isfinite(loss):
            raise KinegraphError(f"Training diverged in epoch {epoch}; lower the learning rate.")
        trainer.model.network.eval()
        status.epoch = epoch
        if not context.is_primary:
            continue
        accuracy = None
        if epoch == holdout_epochs or (progress and epoch in validation_epochs):
            status.predictions = trainer.predict_validation()
            accuracy = compute_accuracy(status.predictions)
        if epoch == holdout_epochs and settings.calibrate:
            status.operating_point = trainer.fit_operating_point()
        is_checkpoint_due = time.monotonic() - checkpoint_time > _CHECKPOINT_INTERVAL_SECONDS
        if checkpoint_path and is_checkpoint_due and epoch < settings.epochs:
            save_checkpoint(checkpoint_path, trainer.run_id, status, trainer.get_state())
            checkpoint_time = time.monotonic()
        if progress:
            epoch_seconds = (time.monotonic() - start_time) / (epoch - resumed_epoch)
            seconds_left = epoch_seconds * (settings.epochs - epoch)
            progress(
                Progress(epoch, settings.epochs, loss, accuracy, seconds_left, status.predictions)
            )


def _count_holdout_epochs(settings: TrainingSettings) -> int:
    """Return the number of initial epochs that do not train on the validation samples."""
    if settings.join and settings.validation is None:
        return math.ceil(settings.epochs * _JOIN_FRACTION)
    return settings.epochs


def _list_validation_epochs(holdout_epochs: int) -> range:
    """Return evenly spaced epochs that include the last of `holdout_epochs`."""
    interval = max(
        min(_MIN_VALIDATION_INTERVAL, math.ceil(holdout_epochs / _MIN_VALIDATION_COUNT)),
        math.ceil(holdout_epochs / _MAX_VALIDATION_COUNT),
    )
    return range(holdout_epochs, 0, -interval)


def _summarize_run(
    model: Model,
    status: RunStatus,
    split: DataSplit,
    settings: TrainingSettings,
    device: torch.device,
) -> FitResult:
    holdout_epochs = _count_holdout_epochs(settings)
    is_trained_on = ~split.validation_mask | (holdout_epochs < settings.epochs)
    trained_samples = list(compress(split.samples, is_trained_on))
    accuracy = compute_accuracy(status.predictions)
    validation = ValidationSummary(accuracy, split.description, holdout_epochs)
    if fit := status.operating_point:
        model = fit.apply_to_model(model)
        validation = replace(
            validation, event_recall=fit.event_recall, false_per_minute=fit.false_per_minute
        )
    fingerprints = frozenset(sample.fingerprint for sample in trained_samples) - {""}
    return FitResult(model, _collect_subjects(trained_samples), fingerprints, validation, device)


def _collect_subjects(samples: Iterable[Sample]) -> dict[str, tuple[str, ...]]:
    """Return the sorted, non-empty subject names by dataset name."""
    subjects: dict[str, set[str]] = {}
    for sample in samples:
        subjects.setdefault(sample.dataset, set()).add(sample.subject)
    return {dataset: tuple(sorted(names - {""})) for dataset, names in subjects.items()}


def seed_torch_generator(rng: np.random.Generator) -> None:
    """Seed torch's global random generator with one draw from `rng`."""
    torch.manual_seed(int(rng.integers(_SEED_LIMIT)))


def compute_learning_rates(step_count: int, peak_rate: float) -> Float64Array:
    """Return the learning rate of each step: a linear warm-up, then a cosine decay."""
    progress = (np.arange(step_count) + 0.5) / step_count
    decay = (1 + np.cos(np.pi * (progress - _WARMUP_FRACTION) / (1 - _WARMUP_FRACTION))) / 2
    return peak_rate * np.where(progress < _WARMUP_FRACTION, progress / _WARMUP_FRACTION, decay)
