"""Tests that code captured in CUDA graphs never reads host memory. They need no GPU."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from capture.skeleton.layouts import COMMON
from kinegraph import NetworkShape, load_model
from recognition.networks.registry import ARCHITECTURES
from recognition.preprocessing.normalization import CHANNEL_COUNT
from recognition.preprocessing.windows import WINDOW_SECONDS
from recognition.streaming.frame_cache import create_frame_cache
from recognition.streaming.torch_backends import TorchBackend
from recognition.training.config import get_recipe
from recognition.training.distributed import DistributedContext
from recognition.training.trainer import Trainer
from recognition.training.window_targets import WindowBatch

# Meta tensors have no values, so reading a value or a value-dependent shape raises. The CPU
# device reveals conversions of Python lists to tensors.
pytestmark = pytest.mark.parametrize("device", [torch.device("meta"), torch.device("cpu")], ids=str)


class HostAccessRecorder(TorchDispatchMode):
    """Records the operations that read host memory, which a graph replay would not read again."""

    def __init__(self, device):
        super().__init__()
        self.device = device
        self.host_operations = []
        self.operation_count = 0

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        is_from_list = operation is torch.ops.aten.lift_fresh.default
        if any(
            tensor.ndim and (is_from_list or tensor.device != self.device) for tensor in tensors
        ):
            self.host_operations.append(operation)
        self.operation_count += 1
        return operation(*args, **kwargs or {})


def assert_no_host_access(task, device):
    with HostAccessRecorder(device) as recorder:
        task()
    assert recorder.host_operations == []
    assert recorder.operation_count > 100


def test_host_access_recorder_detects_list_conversion(device):
    with HostAccessRecorder(device) as recorder:
        torch.ones(3, device=device)[torch.tensor([0, 2])]
    assert recorder.host_operations


@pytest.mark.parametrize("person_count", [1, 6])
def test_torch_backend_step_avoids_host_memory(person_count, device):
    model = load_model()
    backend = TorchBackend(model, create_frame_cache(model, 64), device)
    window_value_count = 2 * len(WINDOW_SECONDS) * model.network.shape.window
    values_per_person = len(COMMON) * CHANNEL_COUNT + 1 + window_value_count
    inputs = torch.zeros(person_count * values_per_person, device=device)
    assert_no_host_access(lambda: backend._run_packed(inputs, person_count), device)


@pytest.mark.parametrize(
    ("architecture", "layout"),
    [(name, COMMON) for name in ARCHITECTURES]
    + [(name, COMMON.pair_layout) for name in ARCHITECTURES if name != "bilstm"],
)
def test_trainer_step_avoids_host_memory(architecture, layout, device, monkeypatch):
    # The capturable variant of AdamW requires CUDA.
    monkeypatch.setattr(torch.optim, "AdamW", lambda groups, **_: Mock(param_groups=groups))
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
    switches = ("drift",) if architecture == "st-gcn" else ()
    settings = replace(get_recipe("shipped"), shape=NetworkShape(architecture, switches, window=4))
    features = np.zeros((1, len(layout), CHANNEL_COUNT), np.float32)
    trainer = Trainer(layout, ["left", "right"], features, settings, device, DistributedContext())
    shapes = {"frames": (4, *features.shape[1:]), "ages": (4,), "bounds": (2,)}
    names = ["frames", *WindowBatch._fields[1:]]
    batch = {name: torch.zeros(2, *shapes.get(name, ()), device=device) for name in names}
    batch["label"] = batch["label"].long()
    batch["is_background"] = batch["is_background"].bool()
    assert_no_host_access(lambda: trainer._run_step(batch), device)
