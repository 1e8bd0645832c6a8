"""Tests of the search for the other repetitions of a labeled action."""

import json
from dataclasses import replace

import pytest
import torch

from app.cli.main import main
from capture.skeleton.segment import compute_iou
from kinegraph import KinegraphError, Labelling, Library, Segment, load_model
from recognition.offline import subsequence_search
from recognition.offline.similar import find_similar
from recognition.preprocessing.motion_samples import MotionResampler
from recognition.tracks import read_tracks
from tests.synthetic_person import create_recording, merge_recordings


def add_session(recording, *labels):
    """Add `recording` with only `labels`, and return its path and its true labels."""
    true_labels = recording.info.labels
    recording.info = replace(recording.info, labels=labels)
    return Library().add(recording), true_labels


def test_find_similar_proposes_each_unlabeled_repetition_of_each_person():
    first = create_recording(0.5, "wave", 0.5, "kick", 0.5, "wave", "wave", 0.5, fps=15)
    first_path, first_labels = add_session(first, first.info.labels[0])
    pair = merge_recordings(
        create_recording(0.5, "squat", 0.5, fps=20, seed=1),
        create_recording(0.5, "wave", 0.5, fps=20, seed=2),
    )
    pair_path, pair_labels = add_session(pair)
    proposals = find_similar([first_path, pair_path], " WAVE")
    assert [(path, segment.label, segment.person) for path, segment, _ in proposals] == [
        (first_path, "wave", 1),
        (first_path, "wave", 1),
        (pair_path, "wave", 2),
    ]
    for (_, segment, _), label in zip(proposals, [*first_labels[2:], pair_labels[1]], strict=True):
        assert compute_iou((segment.start, segment.end), (label.start, label.end)) > 0.7


@pytest.mark.parametrize("batch_size", [1, 7, 512])
def test_search_samples_match_those_from_encoding_every_frame(batch_size, monkeypatch):
    monkeypatch.setattr(subsequence_search, "_FRAMES_PER_BATCH", batch_size)
    model = load_model()
    (track,) = read_tracks(create_recording(0.7, "wave", 1.0, "kick", fps=15), model.layout)
    frames = track.compute_features(model.preprocessing)
    assert not frames.is_key_frame.all()
    with torch.inference_mode():
        encodings = model.network.encoder(torch.from_numpy(frames.features))[0].numpy()
    _, expected = MotionResampler(track.layout, True).resample_frames(frames, encodings)
    _, samples = subsequence_search._compute_timed_samples(track, model, True, lambda: None)
    assert samples == pytest.approx(expected, abs=1e-4)


def test_find_similar_without_usable_example_raises():
    path, _ = add_session(create_recording(1.0, fps=10), Segment(0, 0.8, "rest"))
    with pytest.raises(KinegraphError, match="No session has the action 'wave'"):
        find_similar([path], "wave")
    with pytest.raises(KinegraphError, match="must contain a movement"):
        find_similar([path], "rest")


def test_find_similar_command_stores_labels_only_with_accept(capsys):
    recording = create_recording(0.5, "kick", 0.5, "kick", 0.5, fps=15)
    path, _ = add_session(recording, recording.info.labels[0])
    assert main(["library", "find-similar", "kick", "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)
    assert len(Labelling(path).labels) == 1
    assert main(["library", "find-similar", "kick", "--accept"]) == 0
    assert Labelling(path).labels[1] == Segment(row["start"], row["end"], "kick", 1)
