"""Training and fine-tuning of networks that read whole clips, as in their papers."""

import math
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from capture.skeleton.frame import Float32Array, Float64Array
from recognition.clips.preparation import prepare_test_windows, prepare_training_window
from recognition.model import Model
from recognition.network_input import compute_window_scores
from recognition.networks.registry import build_network
from recognition.preprocessing.windows import IndexArray
from recognition.tracks import Track
from recognition.training.checkpoint import get_training_state, load_training_state
from recognition.training.clip_samples import get_bodies
from recognition.training.config import TrainingSettings
from recognition.training.distributed import DistributedContext
from recognition.training.loop import (
    FitResult,
    compute_learning_rates,
    run_training_loop,
    seed_torch_generator,
)
from recognition.training.progress import Progress, ValidationPrediction
from recognition.training.samples import SampleStore, count_labels
from recognition.training.validation import DataSplit, predict_validation, split_validation

_MOMENTUM = 0.9
_DECAY_FACTOR = 0.1
# A batch is split into passes of this many clips, as across the papers' GPUs, to limit memory use.
_CUDA_PASS_SIZE = 16
_CPU_PASS_SIZE = 8
_MAX_VALIDATION_CLIPS = 500


def fit_clip_model(
    samples: SampleStore,
    settings: TrainingSettings,
    device: torch.device,
    progress: Callable[[Progress], None] | None = None,
    base: Model | None = None,
    checkpoint: Path | None = None,
) -> FitResult:
    """Train on the result of `read_clip_samples`. The parameters are those of `fit_model`."""
    split = split_validation(samples, settings.validation, np.random.default_rng(settings.seed))
    create_trainer = partial(_ClipTrainer, split, settings, device, has_base=base is not None)
    return run_training_loop(create_trainer, split, settings, device, progress, base, checkpoint)


def compute_epoch_rates(settings: TrainingSettings) -> Float64Array:
    """Return the learning rate of each epoch."""
    schedule = settings.schedule
    if schedule is None:
        return compute_learning_rates(settings.epochs, settings.learning_rate)
    fractions = np.arange(settings.epochs) / settings.epochs
    factors = (1 + np.cos(np.pi * fractions)) / 2
    if schedule.decay_fractions:
        factors = _DECAY_FACTOR ** np.searchsorted(schedule.decay_fractions, fractions, "right")
    warmup_epochs = max(1, round(schedule.warmup_fraction * settings.epochs))
    warmup = np.minimum(1, np.arange(1, settings.epochs + 1) / warmup_epochs)
    return np.asarray(settings.learning_rate * factors * warmup)


class _ClipTrainer:
    """An `EpochTrainer` that uses each clip once per epoch. Its draws depend only on the seed."""

    def __init__(
        self, split: DataSplit, settings: TrainingSettings, device: torch.device, has_base: bool
    ) -> None:
        samples = split.samples
        context = DistributedContext.from_environment()
        self._split = split
        self._settings = settings
        self._device = device
        self._context = context
        self._has_base = has_base
        labels = tuple(sorted(count_labels(samples)))
        layout = samples.layout.person_layout
        network = build_network(layout, len(labels), settings.shape)
        self.model = Model(
            network, labels, layout, settings.preprocessing, settings.initial_threshold
        )
        self._optimizer = _create_optimizer(list(network.to(device).parameters()), settings)
        self._targets = np.array([labels.index(sample.track.clip_label) for sample in samples])
        checksum = 0
        for sample in samples:
            checksum = zlib.crc32(sample.track.joints.tobytes(), checksum)
        self.run_id = (
            f"{settings} {settings.schedule} {settings.shape.clip} {labels} "
            f"{context.world_size} {checksum}"
        )

    def train_epoch(self, epoch: int, include_validation: bool) -> float:
        """See `EpochTrainer`."""
        settings = self._settings
        context = self._context
        indices = np.flatnonzero(~self._split.validation_mask | include_validation)
        order = np.random.default_rng([settings.seed, epoch]).permutation(indices)
        rng = np.random.default_rng([settings.seed, epoch, 1 + context.rank])
        seed_torch_generator(rng)
        for group in self._optimizer.param_groups:
            group["lr"] = float(compute_epoch_rates(settings)[epoch - 1])
        # Every process gets equally many clips, and therefore takes equally many steps.
        shard_size = math.ceil(len(order) / context.world_size)
        shard = np.resize(order, (context.world_size, shard_size))[context.rank]
        network = self.model.network.train()
        pass_size = _CUDA_PASS_SIZE if self._device.type == "cuda" else _CPU_PASS_SIZE
        if epoch == 1 and not self._has_base:
            self._initialize_norms(shard[:pass_size], rng)
        total_loss = 0.0
        for batch in np.array_split(shard, math.ceil(shard_size / settings.batch)):
            self._optimizer.zero_grad()
            for part in np.array_split(batch, math.ceil(len(batch) / pass_size)):
                loss = self._compute_loss(part, rng)
                (loss / len(batch)).backward()
                total_loss += loss.item()
            gradients = (parameter.grad for parameter in network.parameters())
            context.average_tensors(gradient for gradient in gradients if gradient is not None)
            self._optimizer.step()
        return total_loss / shard_size

    def predict_validation(self) -> tuple[ValidationPrediction, ...]:
        """See `EpochTrainer`."""
        return predict_validation(self.model, self._split, _compute_scores, _MAX_VALIDATION_CLIPS)

    def fit_operating_point(self) -> None:
        """Fit nothing, because the network has no outputs for event detection."""

    def get_state(self) -> dict[str, Tensor]:
        """See `EpochTrainer`."""
        return get_training_state(self.model.network, self._optimizer)

    def load_state(self, state: dict[str, Tensor]) -> None:
        """See `EpochTrainer`."""
        load_training_state(self.model.network, self._optimizer, state)

    def _initialize_norms(self, indices: IndexArray, rng: np.random.Generator) -> None:
        """Set the running statistics from one pass.

        Coordinates vary far less than the default variance of 1, which would otherwise distort
        the evaluation for the first hundred passes.
        """
        norms = [
            module for module in self.model.network.modules() if isinstance(module, nn.BatchNorm1d)
        ]
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.momentum = 1.0
        with torch.no_grad():
            self._compute_loss(indices, rng)
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum

    def _compute_loss(self, indices: IndexArray, rng: np.random.Generator) -> Tensor:
        """Return the cross-entropy, summed over the samples at `indices` and over the streams."""
        settings = self._settings
        max_angle = settings.schedule.max_rotation if settings.schedule else 0.0
        clips = [get_bodies(self._split.samples[index].track) for index in indices]
        windows = [
            prepare_training_window(clip, settings.shape, self.model.layout, rng, max_angle)
            for clip in clips
        ]
        inputs = torch.from_numpy(np.stack(windows)).to(self._device)
        logits = self.model.network(inputs, inputs.new_zeros(inputs.shape[:2])).label
        targets = torch.from_numpy(np.resize(self._targets[indices], len(logits))).long()
        return functional.cross_entropy(
            logits, targets.to(self._device), reduction="sum", label_smoothing=settings.smoothing
        )


def _compute_scores(model: Model, track: Track) -> Float32Array:
    windows = prepare_test_windows(get_bodies(track), model.shape, model.layout)
    return compute_window_scores(model, windows)


def _create_optimizer(
    parameters: Sequence[Tensor], settings: TrainingSettings
) -> torch.optim.Optimizer:
    weight_decay = settings.weight_decay
    if settings.schedule is None:
        return torch.optim.AdamW(parameters, weight_decay=weight_decay)
    if settings.schedule.optimizer == "adam":
        return torch.optim.Adam(parameters, weight_decay=weight_decay)
    return torch.optim.SGD(parameters, momentum=_MOMENTUM, weight_decay=weight_decay, nesterov=True)
