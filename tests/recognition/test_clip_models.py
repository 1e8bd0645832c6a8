"""Training, streaming and inspecting networks that read whole clips."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

import kinegraph
from capture.skeleton.layouts import KINECT_V2
from kinegraph import Edge, KinegraphError, NetworkShape, Recognizer, Surgery, TrainingSettings
from recognition.networks.clip_config import ClipShape
from recognition.networks.registry import ARCHITECTURES, build_network
from recognition.streaming import clip_stream
from recognition.training import clip_training, loop
from recognition.training.config import get_recipe
from recognition.training.job import TrainingJob, run_training_job
from tests.synthetic_person import create_recording

TIMEOUT_SECONDS = 60


def create_small_recipe(architecture, **changes):
    recipe = get_recipe("paper", architecture)
    clip = replace(recipe.shape.clip, widths=(16, 16))
    return replace(recipe, shape=replace(recipe.shape, window=8, clip=clip), **changes)


@pytest.fixture(scope="module")
def clip_directory(tmp_path_factory):
    """Two subjects who squat and wave twice."""
    directory = tmp_path_factory.mktemp("clips")
    for seed in range(2):
        recording = create_recording(*["squat", "wave"] * 2, seed=seed, subject=str(seed + 1))
        kinegraph.convert(recording, directory / f"take{seed}.kgs")
    return directory


@pytest.fixture(scope="module")
def clip_model(clip_directory):
    settings = create_small_recipe("ctr-gcn", epochs=16, batch=4, schedule=None, learning_rate=0.02)
    return kinegraph.train(clip_directory, settings=settings, device="cpu")


def test_clip_model_classifies_and_evaluates(clip_model, clip_directory):
    assert clip_model.layout is KINECT_V2
    assert clip_model.provenance.validation.split == "held-out subjects"
    for action in ("squat", "wave"):
        assert kinegraph.classify(create_recording(action), clip_model).label == action
    score = kinegraph.evaluate(clip_directory, clip_model, device="cpu")
    assert (score.accuracy, score.count, score.seen_subjects) == (1, 8, ["1", "2"])


@pytest.mark.parametrize("architecture", ["sgn", "su", "st-gcn", "agcn", "st-gcn++"])
def test_paper_recipe_updates_every_weight(architecture, clip_directory):
    settings = create_small_recipe(architecture, epochs=1, batch=2, validation=())
    model = kinegraph.train(clip_directory / "take0.kgs", settings=settings, device="cpu")
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        initial = build_network(KINECT_V2, 2, settings.shape).state_dict()
    for key, weight in model.network.named_parameters():
        assert weight.ndim < 2 or not torch.equal(weight, initial[key]), key


@pytest.mark.parametrize(
    ("architecture", "frame_count", "expected_rates"),
    [
        ("st-gcn", 300, {1: 0.1, 10: 0.1, 11: 0.01, 50: 0.01, 51: 0.001, 80: 0.001}),
        ("agcn", 300, {30: 0.1, 31: 0.01, 41: 0.001, 50: 0.001}),
        ("sgn", 20, {60: 1e-3, 61: 1e-4, 91: 1e-5, 120: 1e-6}),
        ("ctr-gcn", 64, {1: 0.02, 5: 0.1, 36: 0.01, 65: 0.001}),
        ("st-gcn++", 100, {1: 0.1, 41: 0.05}),
    ],
)
def test_paper_recipe_has_published_length_and_rates(architecture, frame_count, expected_rates):
    recipe = get_recipe("paper", architecture)
    rates = clip_training.compute_epoch_rates(recipe)
    assert recipe.shape.window == frame_count
    assert {epoch: rates[epoch - 1] for epoch in expected_rates} == pytest.approx(expected_rates)


def test_paper_recipe_exists_for_every_architecture_but_live():
    for architecture in set(ARCHITECTURES) - {"live"}:
        assert get_recipe("paper", architecture).shape.architecture == architecture
    with pytest.raises(KinegraphError, match="paper needs --arch"):
        get_recipe("paper", "live")
    with pytest.raises(KinegraphError, match="no switch '2d'"):
        NetworkShape("st-gcn", ("2d",), clip=ClipShape("st-gcn-ntu"))


def test_resumed_clip_training_equals_unbroken_run(clip_directory, tmp_path, monkeypatch):
    def stop_training(_progress):
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_SECONDS", -1)
    options = {"settings": create_small_recipe("st-gcn", epochs=2), "device": "cpu"}
    expected = kinegraph.train(clip_directory, **options)
    with pytest.raises(KeyboardInterrupt):
        kinegraph.train(
            clip_directory, checkpoint=tmp_path / "c", progress=stop_training, **options
        )
    reports = []
    actual = kinegraph.train(
        clip_directory, checkpoint=tmp_path / "c", progress=reports.append, **options
    )
    assert [report.epoch for report in reports] == [2]
    assert {prediction.subject for prediction in reports[0].predictions} in ({"1"}, {"2"})
    torch.testing.assert_close(actual.network.state_dict(), expected.network.state_dict())


def test_fine_tuning_keeps_input_and_weights_of_shared_labels(clip_model, tmp_path):
    kinegraph.convert(create_recording("kick", "wave", "kick", "wave"), tmp_path / "take.kgs")
    settings = TrainingSettings(epochs=1, learning_rate=0.0)
    model = kinegraph.train(tmp_path / "take.kgs", settings=settings, base=clip_model, device="cpu")
    assert (model.labels, model.network.shape) == (("kick", "wave"), clip_model.network.shape)
    base_parameters = dict(clip_model.network.named_parameters())
    for key, weight in model.network.named_parameters():
        rows = slice(1, None) if ".classifier." in key else slice(None)
        assert torch.equal(weight[rows], base_parameters[key][rows])

    clip_model.save(tmp_path / "base")
    job = TrainingJob((tmp_path / "take.kgs",), tmp_path / "m", base_model=str(tmp_path / "base"))
    assert run_training_job(replace(job, epochs=1)).network.shape == clip_model.network.shape


def test_recognizer_reports_events_and_graphs(clip_model):
    recording = create_recording(0.5, "wave", 1.5, "squat", 1.0)
    recognizer = Recognizer(clip_model, device="cpu")
    updates = [update for _, update in recognizer.updates(recording)]
    events = [event for update in updates for event in update.events]
    assert [event.label for event in events] == ["wave", "squat"]
    for event, segment in zip(events, recording.info.labels, strict=True):
        assert (event.start, event.end) == pytest.approx((segment.start, segment.end), abs=0.7)
    assert list(recognizer.events(list(recording))) == events
    graphs = updates[0].readings[0].graphs
    assert graphs.shape == (2, 25, 25) and graphs.any()


def test_realtime_recognizer_returns_updates_while_network_is_busy(clip_model, monkeypatch):
    may_finish = threading.Event()
    original_extract_windows = clip_stream.extract_windows
    calls = []

    def extract_windows_when_released(*arguments):
        calls.append(arguments)
        assert may_finish.wait(TIMEOUT_SECONDS)
        return original_extract_windows(*arguments)

    monkeypatch.setattr(clip_stream, "extract_windows", extract_windows_when_released)
    recognizer = Recognizer(clip_model, device="cpu", realtime=True)
    recognizer.set_image_size((640, 360))
    *frames, last_frame = create_recording("wave")
    assert not any(recognizer.update(frame).readings[0].graphs.any() for frame in frames)
    may_finish.set()
    clip_stream._THREAD_POOL.submit(int).result(TIMEOUT_SECONDS)
    assert [track.scene.image_size for _, track, _ in calls] == [(640, 360)]
    assert recognizer.update(last_frame).readings[0].graphs.any()


def test_inspector_cut_changes_score_as_its_effect_predicts(clip_model):
    inspector = kinegraph.Inspector(clip_model)
    recording = create_recording("wave")
    intact = inspector.at(recording, 1.3)
    edge = Edge(*map(int, np.unravel_index(intact.effects.argmax(), intact.effects.shape)))
    cut = inspector.at(recording, 1.3, Surgery(cut=frozenset([edge])))
    assert next(iter(intact.intact)) == "wave"
    assert cut.scores["squat"] > intact.scores["squat"]
