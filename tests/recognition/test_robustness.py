"""Tests of the robustness evaluation."""

from dataclasses import astuple, replace

import numpy as np
import pytest

from capture.skeleton.layouts import COMMON
from capture.skeleton.transforms import compute_facing_angle
from kinegraph import Recognizer, Segment, convert, evaluate
from recognition.evaluation.idle_motion import find_idle_poses, generate_idle_tracks
from recognition.evaluation.robustness import CONDITIONS, LEGS_HIDDEN
from recognition.evaluation.track_source import TrackSource
from recognition.tracks import read_tracks
from tests.synthetic_person import create_recording


def create_track(*script, **options):
    return read_tracks(create_recording(*script, **options), COMMON)[0]


def test_conditions_apply_named_transforms():
    track = create_track("wave")
    assert np.diff(CONDITIONS["10 fps"](track).times) == pytest.approx(0.1)
    rotated = CONDITIONS["turned -60 degrees"](track)
    assert np.degrees(compute_facing_angle(COMMON, rotated.joints[0])) == pytest.approx(-60, abs=1)
    projected = CONDITIONS["2D"](track)
    assert not projected.depth
    assert not projected.joints[..., 2].any()
    assert np.ptp(projected.joints[..., 1]) > 200
    hidden_parts = np.array(COMMON.parts)[CONDITIONS[LEGS_HIDDEN](track).confidence[0] == 0]
    assert sorted(hidden_parts) == ["left_ankle", "left_knee", "right_ankle", "right_knee"]


@pytest.mark.parametrize(("noise", "fps"), [(0.002, 30), (0.01, 15)])
def test_generate_idle_tracks_preserves_frame_rate_jitter_and_drift(noise, fps):
    still = create_track(3.0, noise=noise, fps=fps)
    drifting = replace(still, joints=still.joints + np.outer(still.times, [0.05, 0, 0])[:, None])
    tracks = list(generate_idle_tracks(list(find_idle_poses(drifting)), 2))
    assert sum(len(track.times) for track in tracks) == pytest.approx(120 * fps, rel=0.01)
    y_steps = np.concatenate([np.diff(track.joints[..., 1], axis=0) for track in tracks])
    assert y_steps.std() / 2**0.5 == pytest.approx(noise, rel=0.25)
    x_speeds = np.concatenate(
        [np.diff(track.joints[:: fps // 3, :, 0].mean(1)) * 3 for track in tracks]
    )
    assert x_speeds.std() == pytest.approx(0.05, rel=0.3)


def test_track_source_gives_events_of_single_frames():
    track = create_track(0.5, "squat", 0.5, "kick", 0.5)
    recognizer = Recognizer(device="cpu")
    expected = list(recognizer.events(track.iter_frames()))
    actual = list(recognizer.events(TrackSource(track)))
    assert len(actual) == len(expected) > 0
    for actual_event, expected_event in zip(actual, expected, strict=True):
        assert astuple(actual_event) == pytest.approx(astuple(expected_event), abs=1e-4)


def test_find_idle_poses_continuous_motion_yields_none():
    assert list(find_idle_poses(create_track("squat").slice_time(0.2, 1.4))) == []


def test_evaluate_stress_scores_unknown_actions_separately(trained_model, tmp_path, monkeypatch):
    monkeypatch.setattr("recognition.evaluation.robustness.IDLE_MINUTES", 1)
    recording = create_recording(0.5, "wave", 2.5, "kick", 0.5, seed=60)
    wave, kick = recording.info.labels
    unknown_still = Segment(wave.end + 0.2, kick.start - 0.2, "think")
    unknown_moving = replace(kick, label="punt")
    recording.info = replace(recording.info, labels=(wave, unknown_still, unknown_moving))
    convert(recording, tmp_path / "a.kgs")
    score = evaluate(tmp_path, trained_model, stress=True)
    assert (score.accuracy, score.count, score.reported) == (1, 1, 1)
    assert (score.unknown_raised, score.unknown_count) == (0.5, 2)
    assert (score.idle_events, score.idle_minutes) == (0, 1)
    assert list(score.losses) == list(CONDITIONS)
    assert score.losses["10 fps"] == 0


def test_evaluate_multiple_datasets_pools_clips(trained_model, labeled_csv, synthetic_dataset):
    assert evaluate([labeled_csv.parent, synthetic_dataset], trained_model).count == 2 + 36
