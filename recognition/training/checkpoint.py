"""Checkpoint files, from which an interrupted training run resumes."""

import json
from collections import defaultdict
from dataclasses import astuple, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from capture.errors import FormatError, wrap_file_errors
from capture.files import atomic_write
from capture.skeleton.segment import Segment
from recognition.training.operating_point import OperatingPointFit
from recognition.training.progress import ValidationPrediction


@dataclass
class RunStatus:
    """The last completed epoch of a run, and the results of its latest validation."""

    epoch: int = 0
    predictions: tuple[ValidationPrediction, ...] = ()
    operating_point: OperatingPointFit | None = None


def save_checkpoint(path: Path, run_id: str, status: RunStatus, state: dict[str, Tensor]) -> None:
    """Write `status` and the trainer's `state`. `run_id` identifies the data and the settings."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
    with atomic_write(path, overwrite=True) as temporary_path:
        metadata = {"run": run_id, "status": json.dumps(astuple(status))}
        temporary_path.write_bytes(save(tensors, metadata))


def load_checkpoint(path: Path, run_id: str) -> tuple[RunStatus, dict[str, Tensor]]:
    """Return the status and the state that `save_checkpoint` wrote.

    Raises:
        FileError: The file is damaged, or was saved with a different `run_id`.
    """
    with wrap_file_errors(path):
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                if metadata.get("run") != run_id or "status" not in metadata:
                    raise FormatError(
                        "it is from other data or settings; delete it to restart training"
                    )
                names = file.keys()
                state = {name: file.get_tensor(name).clone() for name in names}
                return _decode_status(metadata["status"]), state
        except SafetensorError as error:
            raise FormatError("it is damaged; delete it to restart training") from error


def _decode_status(text: str) -> RunStatus:
    epoch, predictions, operating_point = json.loads(text)
    return RunStatus(
        epoch,
        tuple(
            ValidationPrediction(source, Segment(*segment), label, subject)
            for source, segment, label, subject in predictions
        ),
        operating_point and OperatingPointFit(*operating_point),
    )


def get_training_state(network: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Return the state of `network`, `optimizer` and torch's random generator, by key."""
    state = {"random": torch.get_rng_state()}
    state |= {f"network.{name}": weight for name, weight in network.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        state |= {f"moment.{index}.{name}": value for name, value in moments.items()}
    return state


def load_training_state(
    network: nn.Module, optimizer: torch.optim.Optimizer, state: dict[str, Tensor]
) -> None:
    """Restore the result of `get_training_state`. Other keys of `state` are ignored."""
    torch.set_rng_state(state["random"])
    network.load_state_dict({name: state[f"network.{name}"] for name in network.state_dict()})
    moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, value in state.items():
        if key.startswith("moment."):
            _, parameter_index, name = key.split(".")
            moments[int(parameter_index)][name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
