"""Tests of the optimizer and of hard negative mining."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from capture.skeleton.layouts import COMMON
from recognition.networks.registry import build_network
from recognition.training.config import TrainingSettings
from recognition.training.hard_negatives import HardNegatives
from recognition.training.optimizer import Optimizer, orthogonalize_matrix
from tests.conftest import SMALL_SHAPE


@given(st.integers(0, 99), st.sampled_from([(16, 48), (64, 16), (20, 100)]), st.floats(1e-3, 1e3))
def test_orthogonalize_matrix_keeps_singular_vectors_and_levels_values(seed, shape, scale):
    matrix = scale * torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalize_matrix(matrix) @ right.T
    assert core.diagonal().numpy() == pytest.approx(1, abs=0.35)
    assert (core - core.diagonal().diag()).abs().max() < 1e-2


@pytest.mark.parametrize("orthogonalize", [False, True])
def test_optimizer_scales_only_encoder_updates_by_factor(orthogonalize):
    def compute_updates(factor):
        network = copy.deepcopy(initial)
        settings = TrainingSettings(orthogonalize=orthogonalize, encoder_rate_factor=factor)
        optimizer = Optimizer(network, settings, torch.device("cpu"))
        optimizer.load_state(optimizer.get_state())
        optimizer.learning_rate.fill_(0.1)
        for parameter in network.parameters():
            parameter.grad = parameter.detach() + 1
        optimizer.apply_gradients()
        return {name: value - initial_weights[name] for name, value in network.named_parameters()}

    initial = build_network(COMMON, 2, SMALL_SHAPE)
    initial_weights = initial.state_dict()
    scaled_updates = compute_updates(0.25)
    for name, update in compute_updates(1.0).items():
        expected_factor = 0.25 if name.startswith("encoder.") else 1.0
        torch.testing.assert_close(scaled_updates[name], expected_factor * update)


def test_hard_negatives_draws_rows_near_false_scores_until_they_are_learned():
    negatives = HardNegatives(1000)
    rng = np.random.default_rng(0)
    negatives.record_scores(np.array([100, 500, 999]), np.float32([0.9, 0.1, 0.8]))
    assert sorted(negatives.draw_rows(5, rng)) == pytest.approx([100, 999], abs=8)
    assert len(negatives.draw_rows(1, rng)) == 1
    for _ in range(3):
        negatives.record_scores(np.array([100]), np.float32([0]))
    (row,) = negatives.draw_rows(5, rng)
    assert 990 < row < 1000
