"""Tests of scoring clips with the exported network."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognition.model import load_model
from recognition.offline.classification import ClipScorer, compute_clip_scores
from recognition.tracks import read_tracks
from tests.synthetic_person import ACTIONS, create_recording


@pytest.fixture(scope="module")
def scorer():
    return ClipScorer(load_model(), "cpu")


@settings(max_examples=10)
@given(action=st.sampled_from(ACTIONS), frame_count=st.integers(1, 200))
def test_clip_scorer_gives_scores_of_eager_network(scorer, action, frame_count):
    (track,) = read_tracks(create_recording(action, action, 1.0), scorer.model.layout)
    clip = track.select_frames(slice(frame_count))
    expected_scores = compute_clip_scores(scorer.model, clip)
    assert scorer.compute_scores(clip) == pytest.approx(expected_scores, abs=1e-4)
