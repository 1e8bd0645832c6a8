"""Tests of the event detector and its settings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinegraph import KinegraphError, Recognizer, Spotting, classify
from recognition.networks.predictions import WindowPredictions
from recognition.preprocessing.windows import WINDOW_SECONDS
from recognition.streaming.event_detector import EventDetector
from tests.synthetic_person import create_recording, create_standing_frame

UNIT_FLOATS = st.floats(0, 1)


@given(UNIT_FLOATS, UNIT_FLOATS, UNIT_FLOATS)
def test_compute_threshold_higher_sensitivity_never_increases(default_threshold, first, second):
    low, high = sorted([first, second])
    upper_bound = Spotting(low).compute_threshold(default_threshold) + 1e-12
    assert Spotting(high).compute_threshold(default_threshold) <= upper_bound
    assert Spotting().compute_threshold(default_threshold) == default_threshold


def test_recognizer_inactive_action_is_reported_as_unknown(trained_model):
    spotting = Spotting(actions=[" Wave", "squat"])
    recognizer = Recognizer(trained_model, device="cpu", spotting=spotting)
    recording = create_recording(1.0, "kick", 1.0, "wave", 1.0, seed=80)
    updates = [recognizer.update(frame) for frame in recording]
    assert [event.label for update in updates for event in update.events] == ["wave"]
    readings = [update.readings[0] for update in updates]
    assert {reading.label for reading in readings} == {None, "wave"}
    assert readings[55].state == "unknown"
    assert not any(reading.scores[trained_model.labels.index("kick")] for reading in readings)
    assert classify(create_recording("kick"), trained_model, recognizer.spotting).label != "kick"


def test_recognizer_sensitivity_change_applies_to_next_frame(trained_model):
    recognizer = Recognizer(trained_model, device="cpu")
    recognizer.update(create_standing_frame(0, 1))
    recognizer.spotting = Spotting(0.9)
    recognizer.update(create_standing_frame(0.1, 1))
    assert recognizer._person_states[1].detector.threshold < trained_model.threshold


def test_spotting_invalid_settings_raise(trained_model):
    with pytest.raises(KinegraphError, match="no 'wav' action; choose from kick, squat, wave"):
        Recognizer(trained_model, device="cpu", spotting=Spotting(actions="wav"))
    with pytest.raises(KinegraphError, match="between 0 and 1"):
        Spotting(float("nan"))


def test_event_detector_ongoing_action_ends_with_its_short_windows():
    detector = EventDetector(2, 0.5, brief_indices={1})
    events = []
    for time in np.arange(0, 8, 1 / 30):
        # The action lasts from 0 to 3 s. Each window scores it while half of the window does.
        is_scored = time - WINDOW_SECONDS / 2 < 3
        predictions = WindowPredictions(np.float32([[1, 0, on, 0, 0, 19] for on in is_scored]))
        window_times = np.linspace(np.maximum(0, time - WINDOW_SECONDS), time, 20, axis=1)
        events += detector.process_step(time, predictions, window_times)
    (event,) = events
    assert event.start == pytest.approx(0, abs=0.1)
    assert event.end == pytest.approx(3, abs=0.3)


def test_event_detector_delayed_brief_action_is_not_extended_by_the_next_movement(monkeypatch):
    detector = EventDetector(1, 0.5, brief_indices={0})
    monkeypatch.setattr(detector._exercises, "has_pending_cycle", lambda *_: True)
    events = []
    for time in np.arange(0.1, 6, 1 / 15):
        # The action ends at 1 s. From 2.5 s, another movement makes it look unfinished.
        is_finished = 1 < time < 2.5
        row = [1, time < 3, is_finished, 0, 19]
        predictions = WindowPredictions(np.float32([row] * len(WINDOW_SECONDS)))
        window_times = np.tile(np.linspace(0, min(time, 1), 20), (len(WINDOW_SECONDS), 1))
        events += detector.process_step(time, predictions, window_times)
    (event,) = events
    assert event.end == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("brief_index", "expected_count"), [(0, 1), (1, 0)])
def test_event_detector_long_windows_alone_raise_only_a_brief_action(brief_index, expected_count):
    detector = EventDetector(2, 0.5, brief_indices={brief_index})
    rows = [[1, 0, seconds > 2, 1, 0, 19] for seconds in WINDOW_SECONDS]
    window_times = np.tile(np.linspace(0, 2, 20), (len(rows), 1))
    predictions = WindowPredictions(np.float32(rows))
    events = [
        event
        for time in np.arange(2, 3, 1 / 15)
        for event in detector.process_step(time, predictions, window_times)
    ]
    assert len(events) == expected_count
