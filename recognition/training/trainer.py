"""The training loss, and optimizer steps on one device."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from capture.skeleton.frame import Float32Array
from capture.skeleton.layouts import Layout
from recognition.devices import capture_cuda_graph
from recognition.networks.base import Logits
from recognition.networks.registry import build_network
from recognition.training.augment import WindowAugmenter
from recognition.training.config import TrainingSettings
from recognition.training.distributed import DistributedContext
from recognition.training.optimizer import Optimizer
from recognition.training.window_targets import WindowBatch

_SIDE_LOSS_WEIGHT = 0.2
_BOUNDARY_LOSS_WEIGHT = 0.2
_FINISHED_LOSS_WEIGHT = 0.5
# Larger feature arrays stay memory-mapped, and are copied to the device batch by batch.
_MAX_DEVICE_FEATURE_BYTES = 2**31
_COARSE_STRIDE = 2


def compute_window_loss(logits: Logits, targets: dict[str, Tensor], smoothing: float) -> Tensor:
    """Return the mean loss of a batch of windows.

    Args:
        logits: The network's output.
        targets: The fields of `WindowBatch`, and "left_fraction", the left side's fraction of
            each window's motion energy.
        smoothing: Label smoothing of the classification loss.
    """
    label = targets["label"]
    class_loss = functional.cross_entropy(
        logits.label, label, reduction="none", label_smoothing=smoothing
    )
    # The output merges both sides of an action, but their logits must remain distinct, or the
    # representations of a left and a right hook collapse into one.
    side_logits = logits.sided.gather(1, label[:, None, None].expand(-1, 1, 2))[:, 0]
    side_loss = _compute_binary_loss(
        side_logits[:, 0] - side_logits[:, 1], targets["left_fraction"]
    )
    frame_indices = torch.arange(logits.bounds.shape[-1], device=label.device)
    soft_bounds = (-(frame_indices - targets["bounds"][..., None]).square()).softmax(-1)
    boundary_loss = -(logits.bounds.float().log_softmax(-1) * soft_bounds).sum(-1).mean(-1)
    finished_loss = _compute_binary_loss(logits.finished, targets["finished"])

    action_loss = (
        class_loss
        + _SIDE_LOSS_WEIGHT * side_loss
        + _BOUNDARY_LOSS_WEIGHT * boundary_loss
        + _FINISHED_LOSS_WEIGHT * finished_loss
    ) * targets["label_weight"]
    detection_loss = (
        _compute_binary_loss(logits.action, targets["action"]) * targets["action_weight"]
    )
    return (action_loss + detection_loss).mean()


def _compute_binary_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")


@torch.no_grad()
def _compute_false_scores(logits: Logits, targets: dict[str, Tensor]) -> Tensor:
    """Return each window's score for its best label if that label is wrong, and otherwise 0."""
    probability, label = logits.label.float().softmax(-1).max(-1)
    is_wrong = targets["is_background"] | (label != targets["label"])
    return probability * logits.action.float().sigmoid() * is_wrong * targets["action_weight"]


class Trainer:
    """A network, its optimizer and the features of all training frames, on one device."""

    def __init__(
        self,
        layout: Layout,
        labels: Sequence[str],
        features: Float32Array,
        settings: TrainingSettings,
        device: torch.device,
        context: DistributedContext,
        airborne_labels: Collection[str] = (),
    ) -> None:
        self.network = build_network(layout, len(labels), settings.shape, settings.dropout)
        self.network.to(device)
        self._settings = settings
        self._device = device
        self._context = context
        self._features = torch.from_numpy(features)
        if features.nbytes <= _MAX_DEVICE_FEATURE_BYTES:
            self._features = self._features.to(device)
        augmentation = settings.augmentation
        if "drift" in settings.shape.switches:
            augmentation = replace(augmentation, drift=1.0)
        self._augmenter = WindowAugmenter(layout, labels, augmentation, device, airborne_labels)
        self.optimizer = Optimizer(self.network, settings, device)
        self._use_bfloat16 = _has_fast_bfloat16(device)
        self._stride = 1
        self._static_batch: dict[str, Tensor] = {}
        self._replay_graph: Callable[[], tuple[Tensor, Tensor]] | None = None

    def run_steps(
        self, windows: WindowBatch, learning_rates: Sequence[float], coarse: bool = False
    ) -> tuple[float, Float32Array]:
        """Run one optimizer step per learning rate, each on the next batch of `windows`.

        Args:
            windows: The windows of all steps and all processes.
            learning_rates: The learning rate of each step.
            coarse: Whether to encode every other frame and repeat it, which about halves the
                time. Ignored on CUDA, which replays one captured step, and for architectures
                that do not encode frames separately.

        Returns:
            The mean loss, and the highest score of a wrong label in each window. Those scores
            are 0 unless `settings.mined` is set.
        """
        self.network.train()
        supports_coarse = self._device.type != "cuda" and self.network.shape.spec.caches_frames
        self._stride = _COARSE_STRIDE if coarse and supports_coarse else 1
        step_count = len(learning_rates)
        shard = slice(self._context.rank, None, self._context.world_size)
        batches = {
            name: torch.from_numpy(values[shard]).unflatten(0, (step_count, -1))
            for name, values in windows._asdict().items()
        }
        frame_slice = _get_strided_slice(windows.rows.shape[1], self._stride)
        rows = batches.pop("rows")[..., frame_slice].to(self._features.device)
        batches = {name: values.to(self._device) for name, values in batches.items()}
        total_loss = torch.zeros((), device=self._device)
        false_scores = torch.zeros(len(windows.rows), device=self._device)
        shard_scores = false_scores[shard].unflatten(0, (step_count, -1))
        for step, learning_rate in enumerate(learning_rates):
            batch = {name: values[step] for name, values in batches.items()}
            batch["frames"] = self._features[rows[step]]
            loss, shard_scores[step] = self._dispatch_step(batch, learning_rate)
            total_loss += loss
        self._context.average_tensors([total_loss, false_scores])
        false_scores *= self._context.world_size
        return total_loss.item() / step_count, false_scores.cpu().numpy()

    def _dispatch_step(
        self, batch: dict[str, Tensor], learning_rate: float
    ) -> tuple[Tensor, Tensor]:
        """Run one step: as a CUDA graph on a single GPU, and otherwise eagerly."""
        if self._device.type != "cuda" or self._context.world_size > 1:
            self.optimizer.learning_rate.fill_(learning_rate)
            return self._run_step({name: values.to(self._device) for name, values in batch.items()})
        if self._replay_graph is None:
            self._static_batch = {
                name: values.to(self._device, copy=True) for name, values in batch.items()
            }
            self._replay_graph = capture_cuda_graph(
                lambda: self._run_step(self._static_batch), self._device
            )
        self.optimizer.learning_rate.fill_(learning_rate)
        for name, values in batch.items():
            self._static_batch[name].copy_(values)
        return self._replay_graph()

    def _run_step(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Augment `batch` and update the weights. Return the loss and the false scores."""
        length = batch["ages"].shape[1]
        stride = self._stride
        windows, label, left_fraction = self._augmenter(batch["frames"], batch["label"])
        self.network.zero_grad()
        with torch.autocast(
            self._device.type, torch.bfloat16, self._use_bfloat16, cache_enabled=False
        ):
            encoded = self.network.encode_windows(windows).repeat_interleave(stride, 1)
            ages = batch["ages"][:, _get_strided_slice(length, stride)].repeat_interleave(stride, 1)
            logits = self.network.head(encoded[:, -length:], ages[:, -length:])
        # A multi-stream network concatenates its streams' logits along the batch axis.
        stream_count = len(logits.label) // len(label)
        targets = {**batch, "label": label, "left_fraction": left_fraction}
        del targets["frames"]
        targets = {name: torch.cat([values] * stream_count) for name, values in targets.items()}
        loss = compute_window_loss(logits, targets, self._settings.smoothing)
        loss.backward()
        self._context.average_tensors(
            parameter.grad for parameter in self.network.parameters() if parameter.grad is not None
        )
        self.optimizer.apply_gradients()
        if not self._settings.mined:
            return loss.detach(), loss.new_zeros(len(label))
        return loss.detach(), _compute_false_scores(logits, targets)[: len(label)]


def _get_strided_slice(length: int, stride: int) -> slice:
    """Return the slice of every `stride`-th of `length` frames that includes the last frame."""
    return slice((length - 1) % stride, None, stride)


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
