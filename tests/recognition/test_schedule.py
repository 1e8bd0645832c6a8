"""Tests that skipping evaluations gives the result of evaluating every frame."""

from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.skeleton.layouts import COMMON
from kinegraph import Recognizer, load_model
from recognition.few_shot.teach import teach_from_examples
from recognition.streaming.schedule import (
    LONG_WINDOW_INTERVAL_SECONDS,
    LONG_WINDOWS,
    MIN_INTERVAL_SECONDS,
    Evaluation,
    EvaluationSchedule,
)
from recognition.tracks import read_labeled_tracks
from tests.recognition.test_recognizer import assert_updates_close, collect_updates
from tests.synthetic_person import create_recording

SCRIPT = (1.0, "wave", 1.5, "squat", 1.5, "kick", 2.0)


@pytest.fixture(scope="module")
def recognizers():
    """The default recognizer, and one that evaluates every frame."""
    return Recognizer(device="cpu"), Recognizer(device="cpu", every_frame=True)


@given(st.lists(st.floats(0.001, 0.2), max_size=50))
def test_schedule_skips_only_frames_shortly_after_an_evaluation(intervals):
    schedule = EvaluationSchedule(MIN_INTERVAL_SECONDS)
    assert schedule.advance_to(0) == Evaluation(0)
    evaluation_time = previous_time = 0
    for time in accumulate(intervals):
        evaluation = schedule.advance_to(time)
        if time - evaluation_time < MIN_INTERVAL_SECONDS:
            assert evaluation is None
        else:
            assert evaluation == Evaluation(previous_time - evaluation_time)
            evaluation_time = time
        previous_time = time


@pytest.mark.parametrize("fps", [6, 10])
def test_recognizer_at_low_frame_rate_equals_every_frame(recognizers, fps):
    recording = create_recording(*SCRIPT, fps=fps)
    events, expected_events = (list(recognizer.events(recording)) for recognizer in recognizers)
    assert events == expected_events != []


@pytest.mark.parametrize("fps", [15, 25])
def test_skipped_long_windows_repeat_their_last_prediction(recognizers, fps):
    recording = create_recording(*SCRIPT, fps=fps)
    (_, [trace]), (_, [full_trace]) = (item.trace_events(recording) for item in recognizers)
    long_step = None
    skipped_count = 0
    for step, expected in zip(trace.inputs, full_trace.inputs, strict=True):
        if expected.predictions is None:
            assert step.predictions is None
            continue
        if long_step and step.time - long_step.time < LONG_WINDOW_INTERVAL_SECONDS:
            expected.predictions.packed[LONG_WINDOWS] = long_step.predictions.packed[LONG_WINDOWS]
            expected.window_times[LONG_WINDOWS] = long_step.window_times[LONG_WINDOWS]
            skipped_count += 1
        else:
            long_step = expected
        np.testing.assert_array_equal(step.window_times, expected.window_times)
        np.testing.assert_allclose(step.predictions.packed, expected.predictions.packed, atol=1e-4)
    assert skipped_count > 25


@pytest.mark.parametrize("fps", [30, 60])
def test_skipped_frames_enter_the_mean_filter_but_no_window(recognizers, fps):
    recording = create_recording(*SCRIPT, fps=fps)
    (_, [trace]), (_, [full_trace]) = (item.trace_events(recording) for item in recognizers)
    expected_by_time = {step.time: step for step in full_trace.inputs}
    evaluated_times = {step.time for step in trace.inputs}
    assert len(trace.inputs) <= len(full_trace.inputs) // 2 + 1
    assert sum(step.predictions is not None for step in trace.inputs) > 50
    for step in trace.inputs:
        np.testing.assert_allclose(step.signals, expected_by_time[step.time].signals, atol=1e-5)
        assert step.predictions is None or set(step.window_times.flat) <= evaluated_times


@pytest.mark.parametrize("fps", [15, 30, 60])
def test_skipping_finds_the_same_actions_without_more_delay(recognizers, fps):
    frames = list(create_recording(*SCRIPT * 2, fps=fps))
    found, expected = (
        [
            (event.label, update.time)
            for _, update in item.updates(frames)
            for event in update.events
        ]
        for item in recognizers
    )
    assert [label for label, _ in found] == [label for label, _ in expected] != []
    assert np.mean([time for _, time in found]) - np.mean([time for _, time in expected]) < 0.034


def test_taught_action_is_found_in_batches_as_frame_by_frame():
    clips = [
        clip
        for seed in range(2)
        for track in read_labeled_tracks(create_recording(1.0, "kick", 1.0, seed=seed), COMMON)
        for _, clip in track.iter_clips()
    ]
    model = teach_from_examples([(clip, "") for clip in clips], load_model(), False, pytest.fail)
    recording = create_recording(*SCRIPT * 2, seed=5)
    recognizer = Recognizer(model, device="cpu")
    updates = collect_updates(recognizer, recording)
    assert_updates_close(updates, collect_updates(recognizer, list(recording)))
    expected = Recognizer(model, device="cpu", every_frame=True).events(recording)
    labels = [event.label for update in updates for event in update.events]
    assert labels == [event.label for event in expected] == ["kick", "kick"]
