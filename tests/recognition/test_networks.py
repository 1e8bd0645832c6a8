"""The architectures and their registry, compared with the published descriptions."""

import subprocess
import sys
from collections import Counter
from itertools import combinations
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import kinegraph
from capture.skeleton.layouts import COMMON, KINECT_V2, LAYOUTS
from kinegraph import KinegraphError, NetworkShape, TrainingSettings
from recognition.network_input import extract_windows
from recognition.networks.base import Logits, pack_predictions
from recognition.networks.layers import create_parent_adjacency, restore_translation
from recognition.networks.predictions import WindowPredictions
from recognition.networks.registry import ARCHITECTURES, build_network
from recognition.networks.st_gcn import partition_graph
from recognition.preprocessing.normalization import POSITION, VELOCITY
from recognition.preprocessing.windows import WINDOW_SECONDS
from recognition.provenance import Provenance, ValidationSummary
from recognition.tracks import read_tracks
from recognition.training import tuning
from tests.synthetic_person import ACTIONS, create_recording

PUBLISHED_ARCHITECTURES = [name for name in ARCHITECTURES if name != "live"]


def create_kick_windows():
    """Return the features and ages of two windows of a kick."""
    network = build_network(COMMON, 1, NetworkShape())
    model = kinegraph.Model(network, ("a",), COMMON, kinegraph.Preprocessing())
    (track,) = read_tracks(create_recording(0.3, "kick", 0.1), COMMON)
    return extract_windows(model, track, WINDOW_SECONDS[1:3])


def test_registry_import_does_not_load_torch():
    script = "import sys, recognition.networks.config; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=Path(kinegraph.__file__).parent, check=True)


def test_window_predictions_fields_match_packed_logits():
    label = torch.tensor([[0.0, 1.0, 2.0], [3.0, 0.0, 0.0]])
    action = torch.tensor([1.0, -1.0])
    finished = torch.tensor([-2.0, 2.0])
    bounds = 20 * torch.eye(4)[torch.tensor([[0, 2], [1, 3]])]
    logits = Logits(torch.empty(0), label, action, finished, bounds)
    predictions = WindowPredictions(pack_predictions(logits).numpy())

    np.testing.assert_allclose(predictions.class_scores, label.softmax(-1), atol=1e-6)
    np.testing.assert_allclose(predictions.action, action.sigmoid(), atol=1e-6)
    np.testing.assert_allclose(predictions.finished, finished.sigmoid(), atol=1e-6)
    assert predictions.start_index.tolist() == [0, 1]
    assert predictions.end_index.tolist() == [2, 3]
    expected_summary = [predictions.action[1], predictions.finished[1], 1, 3]
    assert predictions.list_summaries()[1] == expected_summary
    expected_score = (label.softmax(-1)[:, 2] * action.sigmoid()).max().item()
    assert predictions.compute_best_score(2) == pytest.approx(expected_score)


@pytest.mark.parametrize(
    ("architecture", "layout", "class_count", "expected_count"),
    [
        ("sgn", KINECT_V2, 60, 691_048),
        ("su", KINECT_V2, 60, 769_898),
        ("st-gcn", KINECT_V2, 60, 3_098_832),
        ("st-gcn", KINECT_V2.pair_layout, 60, 3_098_832),
        ("agcn", KINECT_V2.pair_layout, 60, 3_469_510),
        ("ctr-gcn", KINECT_V2.pair_layout, 120, 1_462_092),
        ("bilstm", COMMON, 8, 81_449),
    ],
)
def test_backbone_parameter_count_matches_reference(
    architecture, layout, class_count, expected_count
):
    streams = build_network(layout, class_count, NetworkShape(architecture)).head.streams
    counts = [sum(weight.numel() for weight in stream.parameters()) for stream in streams]
    assert counts == [expected_count] * (2 if architecture == "agcn" else 1)


@pytest.mark.parametrize(
    ("architecture", "switch"),
    [(name, switch) for name, spec in ARCHITECTURES.items() for switch in spec.switches],
)
def test_switch_changes_logits(architecture, switch):
    def compute_logits(*switches):
        torch.manual_seed(0)
        network = build_network(COMMON, 3, NetworkShape(architecture, switches, window=20))
        for weight in network.parameters():  # Some weights are initialized to zero.
            weight.data += 0.01 * torch.randn(weight.shape)
        return network(*create_kick_windows()).label[:2].detach()

    logits = compute_logits(switch)
    assert logits.isfinite().all()
    assert torch.equal(logits, compute_logits()) == (switch == "drift")  # It affects training only.


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("su", ("no-mask",)), "no switch 'no-mask'"),
        (("agcn", ("no-joint", "no-bone")), "cannot have all"),
        (("live", (), 1), "window must be from 2 to"),
    ],
)
def test_network_shape_invalid_arguments_raises(arguments, expected_message):
    with pytest.raises(KinegraphError, match=expected_message):
        NetworkShape(*arguments)


@pytest.mark.parametrize(
    ("switches", "expected_counts"),
    [((), [25, 24, 24]), (("distance",), [25, 48]), (("uniform",), [73])],
)
def test_partition_graph_ntu_layout_has_expected_edge_counts(switches, expected_counts):
    subsets = partition_graph(KINECT_V2, NetworkShape("st-gcn", switches)).values()
    assert torch.allclose(sum(subsets).sum(1), torch.ones(25))
    assert [int(subset.count_nonzero()) for subset in subsets] == expected_counts


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_parent_adjacency_preserves_bones(layout):
    graph = create_parent_adjacency(layout)
    edges = {frozenset(edge) for edge in graph.nonzero().tolist()}
    assert edges == set(map(frozenset, layout.bones))
    assert graph.sum() == len(layout) - 1
    if layout is COMMON:
        assert layout.parts[graph.sum(1).argmin()] == "mid_shoulders"


def test_restore_translation_integrates_velocity():
    windows, ages = create_kick_windows()
    windows[..., POSITION] = windows[:, :1, :, POSITION].clone()
    windows[..., VELOCITY] = torch.tensor([0.5, 0, 0])
    displacement = restore_translation(windows, ages)[0, :, 0, 0] - windows[0, 0, 0, 0]
    torch.testing.assert_close(displacement, 0.5 * (ages[0, 0] - ages[0]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("architecture", PUBLISHED_ARCHITECTURES)
def test_published_architecture_trains_saves_and_streams(
    architecture, synthetic_dataset, tmp_path, recorded_predictions
):
    switches = ("drift",) if architecture == "st-gcn" else ()
    shape = NetworkShape(architecture, switches, window=4)
    losses = []
    kinegraph.train(
        *sorted(synthetic_dataset.iterdir())[:2],
        settings=TrainingSettings(epochs=3, batch=8, stagings=1, shape=shape),
        progress=lambda progress: losses.append(progress.loss),
        device="cpu",
    ).save(tmp_path / "a.safetensors")
    model = kinegraph.load_model(tmp_path / "a.safetensors")
    assert model.network.shape == shape
    assert len(losses) == 3

    recording = create_recording(0.1, "kick", fps=8)
    recognizer = kinegraph.Recognizer(model, device="cpu")
    (reading,) = [recognizer.update(frame) for frame in recording][-1].readings
    windows, ages = extract_windows(model, read_tracks(recording, COMMON)[0], WINDOW_SECONDS)
    expected = pack_predictions(model.network(windows, ages)).detach()
    np.testing.assert_allclose(recorded_predictions[-1].packed, expected, atol=1e-3)
    assert reading.graphs.shape == (len(model.network.adjacency_hooks), 15, 15)


def test_bilstm_training_classifies_synthetic_actions(synthetic_dataset):
    settings = TrainingSettings(epochs=25, stagings=2, shape=NetworkShape("bilstm", units=24))
    model = kinegraph.train(synthetic_dataset, settings=settings, device="cpu")
    for action in ACTIONS:
        assert kinegraph.classify(create_recording(action, seed=90), model).label == action


def test_l25_array_is_orthogonal():
    for i, j in combinations(range(3), 2):
        level_pairs = Counter((row[i], row[j]) for row in tuning.L25)
        assert set(level_pairs.values()) == {1}
        assert len(level_pairs) == 25


def test_tune_finds_best_levels_and_ranks_factors(monkeypatch):
    def train_stub_model(_data, settings, *_):
        is_best_level = [
            settings.learning_rate == 0.005,
            settings.batch == 10,
            settings.shape.units == 120,
        ]
        validation = ValidationSummary(accuracy=float(np.dot(is_best_level, [0.1, 0.5, 0.2])))
        provenance = Provenance(settings={"join": settings.join}, validation=validation)
        return kinegraph.Model(None, (), COMMON, None, provenance=provenance)

    read_data = Mock(side_effect=lambda _paths, settings, _options: (None, settings))
    monkeypatch.setattr(tuning, "read_training_data", read_data)
    monkeypatch.setattr(tuning, "train_on_data", train_stub_model)
    result = kinegraph.tune("data", settings=TrainingSettings(shape=NetworkShape("bilstm")))
    factors = [
        (factor.name, factor.best_level, round(factor.accuracy_range, 6))
        for factor in result.factors
    ]
    assert factors == [("batch", 10, 0.5), ("units", 120, 0.2), ("learning_rate", 0.005, 0.1)]
    assert result.model.provenance.validation.accuracy == pytest.approx(0.8)
    assert result.model.provenance.settings["join"]
    read_data.assert_called_once()
