"""The public training entry point, from dataset paths to a model with its provenance.

Torch takes seconds to import, so bad arguments and input are refused before it is imported.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from capture.fallback import CpuFallback
from capture.source import SourceOptions
from recognition.devices import select_device_name
from recognition.model import Model
from recognition.networks.registry import DEFAULT_ARCHITECTURE
from recognition.provenance import Provenance
from recognition.training.class_map import ActionAttributes
from recognition.training.config import TrainingSettings, get_recipe
from recognition.training.progress import Progress
from recognition.training.training_data import TrainingData, read_training_data

if TYPE_CHECKING:
    from recognition.training.loop import FitResult


def train(
    *data: str | PathLike[str],
    settings: TrainingSettings | None = None,
    options: SourceOptions | None = None,
    device: str = "auto",
    progress: Callable[[Progress], None] | None = None,
    base: Model | None = None,
    checkpoint: str | PathLike[str] | None = None,
) -> Model:
    """Train a model on the training split of each dataset.

    Args:
        *data: Directories or files of labeled recordings.
        settings: The training settings. The default is `select_recipe(None, base)`.
        options: How to read the recordings.
        device: The device to train on. If a GPU fails, training continues on the CPU.
        progress: Called after each epoch.
        base: A model to fine-tune. Its network shape replaces `settings.shape`.
        checkpoint: A file in which the state is saved periodically. If it exists, training
            resumes from it. The caller deletes it after saving the model.

    Returns:
        The trained model, on the CPU.
    """
    settings = settings or select_recipe(None, base)
    if base:
        settings = replace(settings, shape=base.shape)
    if device != "auto":  # Resolving "auto" can import torch, and cannot fail.
        select_device_name(device)
    training_data, settings = read_training_data(data, settings, options, base)
    checkpoint_path = Path(checkpoint) if checkpoint else None
    return train_on_data(training_data, settings, options, device, progress, base, checkpoint_path)


def train_on_data(
    data: TrainingData,
    settings: TrainingSettings,
    options: SourceOptions | None,
    device: str,
    progress: Callable[[Progress], None] | None = None,
    base: Model | None = None,
    checkpoint: Path | None = None,
) -> Model:
    """Train on the result of `read_training_data`. The other parameters are those of `train`."""
    import torch

    from recognition.training.clip_training import fit_clip_model
    from recognition.training.distributed import DistributedContext
    from recognition.training.stream_training import fit_model

    if settings.shape.clip:
        fit = partial(fit_clip_model, data.samples, settings)
    else:
        attributes = data.class_map.attributes if data.class_map else _inherit_attributes(base)
        fit = partial(fit_model, data.samples, settings, attributes)
    fit_on_device = partial(fit, progress=progress, base=base, checkpoint=checkpoint)
    device = select_device_name(device)
    if DistributedContext.from_environment().world_size == 1:
        report = (options or SourceOptions()).report
        result = CpuFallback(torch.device, device, report).run_task(fit_on_device)
    else:
        # One process cannot fall back to the CPU while the others wait for it on their GPUs.
        result = fit_on_device(torch.device(device))

    provenance = _create_provenance(result, settings, data, str(torch.__version__))
    if base:
        provenance = provenance.merge_subjects(base.provenance)
    aliases = data.class_map.aliases if data.class_map else {}
    return replace(result.model, provenance=provenance, aliases=aliases)


def select_recipe(
    name: str | None, base: Model | None, architecture: str = DEFAULT_ARCHITECTURE
) -> TrainingSettings:
    """Return the recipe called `name`, with the network and the preprocessing of any `base`.

    Without `name`, the recipe is "fine-tune" if there is a `base`, and otherwise "default".
    """
    if base is None:
        return get_recipe(name or "default", architecture)
    recipe = get_recipe(name or "fine-tune", base.shape.architecture)
    return replace(recipe, shape=base.shape, preprocessing=base.preprocessing)


def _inherit_attributes(base: Model | None) -> ActionAttributes:
    """Return the exercises of `base`, so that a fine-tuned model still counts repetitions."""
    return ActionAttributes(repetitions=base.exercises if base else {})


def _create_provenance(
    result: FitResult, settings: TrainingSettings, data: TrainingData, torch_version: str
) -> Provenance:
    class_map = data.class_map
    # Models are shared, so only the class map's file name is stored, without the user's path.
    class_map_name = Path(settings.class_map).name if settings.class_map else None
    return Provenance(
        subjects=result.subjects,
        fingerprints=result.fingerprints,
        settings=asdict(settings) | {"class_map": class_map_name},
        validation=result.validation,
        device=result.device.type,
        torch_version=torch_version,
        protocols=data.protocols,
        arm_actions=class_map.attributes.arms if class_map else None,
        unknown_labels=tuple(sorted(class_map.unknown)) if class_map else None,
        background_labels=tuple(sorted(class_map.background)) if class_map else (),
    )
