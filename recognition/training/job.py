"""A complete training job, as the `train` command and the window run it.

Importing this module does not import torch; running a job does.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from recognition.networks.config import NetworkShape
from recognition.networks.registry import DEFAULT_ARCHITECTURE
from recognition.preprocessing.settings import Preprocessing
from recognition.training.config import Augmentation, TrainingSettings

if TYPE_CHECKING:
    from capture.source import SourceOptions
    from recognition.model import Model
    from recognition.training.progress import Progress

logger = logging.getLogger(__name__)

_EITHER_SIDE_MIRRORED_FRACTION = 0.5

_Settings = TypeVar("_Settings", TrainingSettings, Augmentation, Preprocessing, NetworkShape)


@dataclass(frozen=True)
class TrainingJob:
    """The data, output path and recipe overrides of a training run.

    The fields from `architecture` to `key_threshold` override the settings of the same name.
    None keeps the recipe's value.
    """

    data_paths: tuple[Path, ...]
    output_path: Path
    recipe: str | None = None
    """None selects "fine-tune" if `base_model` is set, and otherwise "default"."""
    base_model: str | None = None
    """Path of the model to fine-tune, or the name of a shipped model."""
    architecture: str = DEFAULT_ARCHITECTURE
    switches: tuple[str, ...] = ()
    window: int | None = None
    epochs: int | None = None
    batch: int | None = None
    seed: int | None = None
    protocol: str | None = None
    joints: str | None = None
    validation: tuple[str, ...] | None = None
    together: tuple[str, ...] | None = None
    join: bool | None = None
    threshold: float | None = None
    either_side: bool = False
    """Whether to mirror half of the training windows."""
    turn: float | None = None
    filter_width: float | None = None
    key_threshold: float | None = None
    device: str = "auto"
    overwrite: bool = False

    @property
    def checkpoint_path(self) -> Path:
        """The file that holds the state of this job while it is unfinished."""
        return self.output_path.with_name(f"{self.output_path.name}.checkpoint")


def run_training_job(
    job: TrainingJob,
    options: SourceOptions | None = None,
    progress: Callable[[Progress], None] | None = None,
    on_start: Callable[[], None] | None = None,
) -> Model | None:
    """Train a model, save it to `job.output_path` and delete the checkpoint.

    Training resumes from `job.checkpoint_path` if that file exists.

    Args:
        job: What to train.
        options: How to read the recordings.
        progress: Called after each epoch.
        on_start: Called once the settings are valid, before the recordings are read.

    Returns:
        The saved model, or None in a `torchrun` process of rank above 0, which saves nothing.
    """
    from recognition.model import open_model
    from recognition.training.train import select_recipe, train

    base = None if job.base_model is None else open_model(job.base_model)
    recipe = select_recipe(job.recipe, base, job.architecture)
    settings = _resolve_settings(job, recipe, base.shape.architecture if base else job.architecture)
    if on_start:
        on_start()
    model = train(
        *job.data_paths,
        settings=settings,
        options=options,
        device=job.device,
        progress=progress,
        base=base,
        checkpoint=job.checkpoint_path,
    )

    from recognition.training.distributed import DistributedContext  # It imports torch.

    if not DistributedContext.from_environment().is_primary:
        return None
    model.save(job.output_path, overwrite=job.overwrite)
    job.checkpoint_path.unlink(missing_ok=True)
    logger.debug("Saved the model to %s", job.output_path)
    return model


def _resolve_settings(
    job: TrainingJob, recipe: TrainingSettings, architecture: str
) -> TrainingSettings:
    """Apply `architecture` and the job's overrides to `recipe`."""
    recipe_switches = recipe.shape.switches if architecture == recipe.shape.architecture else ()
    return _apply_overrides(
        recipe,
        epochs=job.epochs,
        batch=job.batch,
        seed=job.seed,
        protocol=job.protocol,
        joints=job.joints,
        validation=job.validation,
        together=job.together,
        join=job.join,
        threshold=job.threshold,
        shape=_apply_overrides(
            recipe.shape,
            architecture=architecture,
            switches=job.switches or recipe_switches,
            window=job.window,
        ),
        augmentation=_apply_overrides(
            recipe.augmentation,
            turn=job.turn,
            mirrored=_EITHER_SIDE_MIRRORED_FRACTION if job.either_side else None,
        ),
        preprocessing=_apply_overrides(
            recipe.preprocessing,
            filter_width=job.filter_width,
            key_threshold=job.key_threshold,
        ),
    )


def _apply_overrides(settings: _Settings, **overrides: Any) -> _Settings:
    """Return a copy of `settings` with every override that is not None."""
    changes = {name: value for name, value in overrides.items() if value is not None}
    return replace(settings, **changes)
