"""The optimizer: AdamW, optionally with orthogonalized updates for the hidden weight matrices."""

from collections import defaultdict

import torch
from torch import Tensor

from recognition.networks.base import Network
from recognition.training.checkpoint import get_training_state, load_training_state
from recognition.training.config import TrainingSettings

_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEP_COUNT = 5
_UPDATE_RMS = 0.2  # Typical of AdamW, so that both rules can share one learning rate.
_MIN_HIDDEN_SIZE = 16  # A narrower matrix is an input or output layer.
_EPSILON = 1e-7


class Optimizer:
    """Updates the weights of a network. A CUDA graph can capture `apply_gradients`.

    With `settings.orthogonalize`, the hidden matrices follow Muon (Jordan 2024). `torch.optim.Muon`
    always computes in bfloat16, which is many times slower than float32 on a CPU without AVX-512.

    Attributes:
        learning_rate: A tensor, so that a captured CUDA graph reads the current value.
    """

    def __init__(self, network: Network, settings: TrainingSettings, device: torch.device) -> None:
        self.learning_rate = torch.zeros((), device=device)
        self._encoder_rate = torch.zeros((), device=device)
        self._network = network
        self._settings = settings
        self._hidden_matrices: list[tuple[Tensor, Tensor]] = []  # With the rate of each.
        adam_parameters: dict[tuple[bool, bool], list[Tensor]] = defaultdict(list)
        for name, parameter in network.named_parameters():
            is_encoder = name.startswith("encoder.")
            is_output = any(pattern in name for pattern in network.class_weight_patterns)
            is_decayed = name.endswith("weight") and parameter.ndim > 1
            is_hidden = is_decayed and not is_output and _is_hidden_matrix(parameter)
            if settings.orthogonalize and is_hidden:
                self._hidden_matrices.append((parameter, self._get_rate(is_encoder)))
            else:
                adam_parameters[is_encoder, is_decayed].append(parameter)
        self._momenta = [torch.zeros_like(matrix) for matrix, _ in self._hidden_matrices]
        self._group_rates = [self._get_rate(is_encoder) for is_encoder, _ in adam_parameters]
        self._adam = torch.optim.AdamW(
            [
                {"params": parameters, "weight_decay": settings.weight_decay * is_decayed}
                for (_, is_decayed), parameters in adam_parameters.items()
            ],
            lr=self.learning_rate,
            fused=True,
            capturable=device.type == "cuda",
        )
        self._bind_rates()

    @torch.no_grad()
    def apply_gradients(self) -> None:
        """Update every parameter from its gradient."""
        self._encoder_rate.copy_(self.learning_rate * self._settings.encoder_rate_factor)
        self._adam.step()
        for (matrix, rate), momentum in zip(self._hidden_matrices, self._momenta, strict=True):
            if matrix.grad is None:
                continue
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            update = orthogonalize_matrix(matrix.grad.lerp(momentum, _MOMENTUM))
            update *= _UPDATE_RMS * max(matrix.shape) ** 0.5
            matrix -= rate * update.add_(matrix, alpha=self._settings.weight_decay)

    def get_state(self) -> dict[str, Tensor]:
        """Return `get_training_state` and the momenta of the hidden matrices."""
        momenta = {f"momentum.{index}": momentum for index, momentum in enumerate(self._momenta)}
        return get_training_state(self._network, self._adam) | momenta

    def load_state(self, state: dict[str, Tensor]) -> None:
        """Restore the result of `get_state`. Other keys are ignored."""
        for index, momentum in enumerate(self._momenta):
            momentum.copy_(state[f"momentum.{index}"])
        load_training_state(self._network, self._adam, state)
        self._bind_rates()  # load_state_dict replaced them with copies.

    def _get_rate(self, is_encoder: bool) -> Tensor:
        return self._encoder_rate if is_encoder else self.learning_rate

    def _bind_rates(self) -> None:
        for group, rate in zip(self._adam.param_groups, self._group_rates, strict=True):
            group["lr"] = rate


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values moved close to 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    result: Tensor = matrix / (matrix.norm() + _EPSILON)
    for _ in range(_NEWTON_SCHULZ_STEP_COUNT):
        gram = result @ result.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.addmm(result, polynomial, result, beta=linear)
    return result


def _is_hidden_matrix(parameter: Tensor) -> bool:
    return parameter.ndim == 2 and min(parameter.shape) >= _MIN_HIDDEN_SIZE
