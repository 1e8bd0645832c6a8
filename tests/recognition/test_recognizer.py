"""Tests of the streaming recognizer, its backends, and clip classification."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from capture.skeleton.layouts import COCO_17, COMMON
from kinegraph import KinegraphError, Recognizer, Update, classify, load_model
from recognition.evaluation.events import match_events
from recognition.network_input import extract_windows
from recognition.networks.base import pack_predictions
from recognition.networks.config import NetworkShape
from recognition.networks.live import LiveNetwork
from recognition.networks.predictions import WindowPredictions
from recognition.preprocessing.windows import WINDOW_SECONDS
from recognition.streaming import batch_encoder
from recognition.streaming import recognizer as recognizer_module
from recognition.streaming.backends import OnnxBackend, create_backend
from recognition.streaming.torch_backends import TorchBackend
from recognition.tracks import read_tracks
from tests.synthetic_person import create_recording, create_standing_frame, merge_recordings

DEVICES = ["cpu"]
if torch.cuda.is_available():
    DEVICES.append("cuda")
if torch.backends.mps.is_available():
    DEVICES.append("mps")


@pytest.fixture(scope="module")
def recognizer(trained_model):
    return Recognizer(trained_model, device="cpu")


def run_eager_network(model, track):
    """Return the last frame's graphs and the window predictions, without a frame cache."""
    windows, ages = extract_windows(model, track, WINDOW_SECONDS)
    with torch.inference_mode():
        encodings, graphs = model.network.encoder(windows.flatten(0, 1))
        logits = model.network.head(encodings.unflatten(0, ages.shape), ages)
    return graphs[-1].numpy(), WindowPredictions(pack_predictions(logits).numpy())


def collect_updates(recognizer, frames):
    return [update for _, update in recognizer.updates(frames)]


def assert_events_match_labels(events, recording):
    events = list(events)
    labels = recording.info.labels
    assert len(match_events(events, labels)) == len(labels) == len(events), events


def assert_updates_close(actual, expected):
    for update, expected_update in zip(actual, expected, strict=True):
        for event, expected_event in zip(update.events, expected_update.events, strict=True):
            assert (event.person, event.label) == (expected_event.person, expected_event.label)
            assert (event.start, event.end, event.score) == pytest.approx(
                (expected_event.start, expected_event.end, expected_event.score), abs=1e-3
            )
        for reading, reference in zip(update.readings, expected_update.readings, strict=True):
            assert (reading.person, reading.state) == (reference.person, reference.state)
            np.testing.assert_allclose(reading.scores, reference.scores, atol=1e-3)
            np.testing.assert_allclose(reading.graphs, reference.graphs, atol=1e-3)


def test_live_network_default_shape_has_under_800k_parameters():
    network = LiveNetwork(COMMON, 60, NetworkShape())
    assert sum(weight.numel() for weight in network.parameters()) < 800_000


@pytest.mark.parametrize("backend", ["onnx", *DEVICES])
def test_backend_cached_frames_match_eager_network(backend, monkeypatch, recorded_predictions):
    def create_selected_backend(model, frame_cache, _device):
        if backend == "onnx":
            return OnnxBackend(model, frame_cache)
        return TorchBackend(model, frame_cache, torch.device(backend))

    monkeypatch.setattr(batch_encoder, "create_backend", create_selected_backend)
    model = load_model()
    recording = merge_recordings(
        create_recording(5.2), create_recording("kick", 0.3, "wave", 0.3, "squat")
    )
    recognizer = Recognizer(model, every_frame=True)
    track = read_tracks(recording, COMMON)[1]
    comparison_count = 0
    for frame_count, frame in enumerate(list(recording)[: len(track.times)], 1):
        graphs = recognizer.update(frame).readings[-1].graphs
        if frame_count % 15 == 0:
            prefix = track.select_frames(slice(frame_count))
            expected_graphs, expected = run_eager_network(model, prefix)
            actual = recorded_predictions[-1]
            np.testing.assert_allclose(actual.class_scores, expected.class_scores, atol=1e-4)
            np.testing.assert_allclose(actual.action, expected.action, atol=1e-4)
            np.testing.assert_allclose(actual.finished, expected.finished, atol=1e-4)
            np.testing.assert_allclose(actual.start_index, expected.start_index)
            np.testing.assert_allclose(actual.end_index, expected.end_index)
            np.testing.assert_allclose(graphs, expected_graphs, atol=1e-4)
            comparison_count += 1
    assert comparison_count >= 9


def test_recognizer_six_people_makes_one_backend_call_per_evaluation(trained_model, monkeypatch):
    recognizer = Recognizer(trained_model, device="cpu")
    batch_sizes = []
    original_call = OnnxBackend.__call__

    def record_batch_size(backend, frames, *args):
        batch_sizes.append(len(frames))
        return original_call(backend, frames, *args)

    monkeypatch.setattr(OnnxBackend, "__call__", record_batch_size)
    frames = list(merge_recordings(*[create_recording("wave")] * 6))
    list(recognizer.events(frames))
    assert len(batch_sizes) == len(frames[::2])
    assert set(batch_sizes) == {6}


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=6)
@given(
    st.lists(st.tuples(st.integers(1, 3), st.floats(0, 6), st.floats(0, 2)), max_size=4),
    st.sampled_from([8, 30, 60]),
)
def test_updates_batched_source_matches_single_frames(trained_model, device, absences, fps):
    source = merge_recordings(
        *(create_recording(0.3 * i, "wave", 0.5, "kick", 1.5, seed=i, fps=fps) for i in range(3))
    )

    def remove_absent_people(frame):
        absent_ids = {
            person_id
            for person_id, start, duration in absences
            if 0 < frame.time - start < duration
        }
        people = tuple(person for person in frame.people if person.id not in absent_ids)
        return replace(frame, people=people)

    frames = [remove_absent_people(frame) for frame in source]
    source.frames = lambda: iter(frames)
    recognizer = Recognizer(trained_model, device=device)
    assert_updates_close(collect_updates(recognizer, source), collect_updates(recognizer, frames))


def test_updates_person_in_group_matches_person_alone(recognizer):
    recordings = [create_recording(i / 2, "squat", 1.0, seed=i) for i in range(3)]
    group_frames = list(merge_recordings(*recordings))
    solo_frames = [
        replace(frame, people=tuple(person for person in frame.people if person.id == 3))
        for frame in group_frames
    ]
    filtered_updates = [
        Update(
            update.time,
            update.readings[-1:],
            tuple(event for event in update.events if event.person == 3),
        )
        for update in collect_updates(recognizer, group_frames)
    ]
    assert_updates_close(filtered_updates, collect_updates(recognizer, solo_frames))


def test_events_read_error_yields_preceding_events(recognizer):
    recording = create_recording(1.0, "squat", 0.8)
    frames = list(recording)

    def iter_frames_then_fail():
        yield from frames
        raise KinegraphError("corrupt frame")

    recording.frames = iter_frames_then_fail
    events = []
    with pytest.raises(KinegraphError):
        events.extend(recognizer.events(recording))
    assert_events_match_labels(events, recording)


@pytest.mark.parametrize("failing_call", [None, 0, 25])
def test_recognizer_gpu_failure_falls_back_to_cpu(recognizer, monkeypatch, failing_call):
    call_counter = itertools.count()

    def create_failing_backend(model, frame_cache, device):
        if device == "cpu":
            return create_backend(model, frame_cache, device)
        if failing_call is None:
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with...")
        backend = TorchBackend(model, frame_cache, torch.device("cpu"))

        def run_until_out_of_memory(*inputs):
            if next(call_counter) == failing_call:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 MiB.")
            return backend(*inputs)

        return run_until_out_of_memory

    monkeypatch.setattr(batch_encoder, "create_backend", create_failing_backend)
    monkeypatch.setattr(recognizer_module, "select_device_name", lambda _: "cuda")
    frames = list(create_recording(1.0, "wave", 1.0))
    messages = []
    gpu_recognizer = Recognizer(recognizer.model, report=messages.append)
    assert_updates_close(map(gpu_recognizer.update, frames), collect_updates(recognizer, frames))
    assert gpu_recognizer.device == "cpu"
    assert len(messages) == 1
    assert re.fullmatch(r"CUDA failed \(CUDA [^.\n]+\); falling back to the CPU\.", messages[0])


@pytest.mark.parametrize("fps", [5, 10, 30, 60])
def test_events_consecutive_actions_yield_one_event_each(recognizer, fps):
    recording = create_recording(1.0, "kick", 0.5, "squat", 2.0, "wave", 1.0, seed=70, fps=fps)
    assert_events_match_labels(recognizer.events(recording), recording)


def test_events_reordered_people_keep_their_ids(recognizer):
    scripts = [(1.0, "wave", 2.0), (1.5, "squat", 1.5), (4.5,)]
    recording = merge_recordings(
        *(create_recording(*script, seed=71 + i) for i, script in enumerate(scripts))
    )
    frames = (
        replace(frame, people=frame.people[::-1]) if index % 2 else frame
        for index, frame in enumerate(recording)
    )
    assert_events_match_labels(recognizer.events(frames), recording)


def test_events_2d_coco_input_works_with_3d_kinect_model(recognizer):
    recording = create_recording(1.0, "wave", 1.0, seed=74, layout=COCO_17)
    pixel_scale = np.array([200, 200, 0], np.float32)

    def project_frame(frame):
        people = (replace(person, joints=person.joints * pixel_scale) for person in frame.people)
        return replace(frame, depth=False, people=tuple(people))

    assert_events_match_labels(recognizer.events(map(project_frame, recording)), recording)


@pytest.mark.parametrize("noise", [0, 0.003, 0.012])
def test_events_standing_person_yields_none(recognizer, noise):
    recording = create_recording(20.0, noise=noise)
    assert list(recognizer.events(recording)) == []
    assert list(Recognizer(device="cpu").events(recording)) == []


def test_update_single_action_gives_provisional_label_then_timely_event(recognizer):
    recording = create_recording(1.0, "wave", 3.0, seed=75)
    end = recording.info.labels[0].end
    recognizer.finish()
    updates = [recognizer.update(frame) for frame in recording]
    states = [(update.readings[0].state, update.readings[0].label) for update in updates]
    assert states[5] == states[-1] == ("still", None)
    assert updates[states.index(("acting", "wave"))].time < end
    assert ("done", "wave") in states
    assert [update.time - end < 0.6 for update in updates if update.events] == [True]


def test_update_person_leaves_flushes_event_and_state(recognizer):
    recording = create_recording(1.0, "squat", seed=76)
    recognizer.finish()
    frames = [*recording, *(create_standing_frame(3 + i / 2) for i in range(4))]
    events = [event for frame in frames for event in recognizer.update(frame).events]
    assert_events_match_labels(events, recording)
    assert recognizer.finish() == ()


def test_events_ring_buffer_wraparound_is_deterministic(recognizer):
    recording = create_recording(*["wave", 0.6, "kick", 0.6] * 9, fps=60, seed=77)
    events = list(recognizer.events(recording))
    assert events == list(recognizer.events(recording))
    assert_events_match_labels(events, recording)


def test_events_invalid_frames_do_not_affect_later_events(recognizer):
    recording = create_recording(2.0, "kick", 1.0, seed=78)
    frames = list(recording)
    for index, value in ((3, np.nan), (5, np.inf), (7, 0)):
        person = replace(frames[index].people[0], joints=np.full((25, 3), value, np.float32))
        frames[index] = replace(frames[index], people=(person,))
    frames[10:10] = [frames[9], frames[2], replace(frames[9], time=np.nan)]
    assert_events_match_labels(recognizer.events(frames), recording)


def test_update_new_person_ids_reuse_slots_up_to_limit(recognizer):
    recognizer.finish()
    for step in range(5):
        person_ids = range(40 * step, 40 * step + 40)
        update = recognizer.update(create_standing_frame(step / 30, *person_ids))
        assert [reading.person for reading in update.readings] == list(person_ids)
    with pytest.raises(KinegraphError, match="more than 64"):
        recognizer.update(create_standing_frame(1, *range(65)))


def test_reading_graphs_vary_by_layer_and_pose_and_exclude_missing_joints():
    recognizer = Recognizer(device="cpu")
    frames = list(create_recording("wave", layout=COMMON))
    for frame in frames:
        frame.people[0].confidence[-1] = 0
    graphs = np.array([recognizer.update(frame).readings[0].graphs for frame in frames])
    np.testing.assert_allclose(graphs.sum(-1), 1, atol=1e-5)
    assert not graphs[..., -1].any()
    assert np.abs(np.diff(graphs[20], axis=0)).max((1, 2)).min() > 0.05
    assert np.abs(graphs[20] - graphs[0]).max((1, 2)).min() > 0.05


def test_classify_two_people_selects_moving_person(trained_model):
    recording = merge_recordings(create_recording(1.6), create_recording("kick", seed=79))
    event = classify(recording, trained_model)
    assert (event.person, event.label) == (2, "kick")


def test_single_frame_yields_no_event_and_classify_raises(trained_model, recognizer):
    recording = create_recording(0.01)
    assert list(recognizer.events(recording)) == []
    with pytest.raises(KinegraphError, match="single frame"):
        classify(recording, trained_model)


@pytest.mark.parametrize("device", ["gpu", *sorted({"cuda", "mps"}.difference(DEVICES))])
def test_recognizer_unavailable_device_raises(trained_model, device):
    with pytest.raises(KinegraphError, match="device"):
        Recognizer(trained_model, device=device)
