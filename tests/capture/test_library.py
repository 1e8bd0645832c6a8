import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.formats.session import get_video_path
from capture.skeleton.layouts import BODY_25
from kinegraph import (
    KinegraphError,
    Labelling,
    Library,
    Segment,
    convert,
    export_array,
    open_source,
)
from tests.synthetic_person import create_recording

SPECIAL_LABELS = ["挥手", "a/b\\..", "<b>bow</b>", "=1+1", '"it\'s", so', "'; DROP TABLE labels"]


@pytest.fixture
def library(tmp_path):
    library = Library(tmp_path / "library")
    for subject, action in (("Zoë", "wave"), ("zoë", "kick"), ("Sam", "wave")):
        library.add(create_recording(0.2, action, 0.2), subject)
    return library


def test_library_add_uses_unique_paths_and_entries_match_query(library):
    entries = library.entries()
    assert len({entry.path for entry in entries}) == 3
    assert [entry.info.subject for entry in entries if entry.matches_query("WAVE zo")] == ["Zoë"]


def test_library_entries_corrupt_session_is_reported_and_skipped(library):
    (library.directory / "bad.kgs").write_text("nonsense" * 100)
    error_messages = []
    assert len(library.entries(error_messages.append)) == 3 and "bad.kgs" in error_messages[0]
    with pytest.raises(KinegraphError, match=r"bad\.kgs"):
        library.remove_subject("Sam")  # The corrupt session might be this subject's.


@pytest.mark.parametrize("name", SPECIAL_LABELS)
def test_library_relabel_special_characters_survive_every_export(library, tmp_path, name):
    assert library.relabel("wave", name) == 2
    session = next(entry.path for entry in library.entries() if name in entry.label_counts)
    for output_path in (tmp_path / "a.csv", tmp_path / "b.json"):
        convert(open_source(session), output_path)
        assert [segment.label for segment in open_source(output_path).info.labels] == [name]
    export_array([session], tmp_path / "a.npz")
    assert np.load(tmp_path / "a.npz")["labels"].tolist() == [name]
    assert library.create_unique_path(name=name).parent == library.directory


def test_library_remove_subject_trashes_sessions_and_videos(library, trash_directory):
    get_video_path(
        next(entry.path for entry in library.entries() if entry.info.subject == "Zoë")
    ).touch()
    assert len(library.remove_subject(" ZOË")) == 2
    assert [entry.info.subject for entry in library.entries()] == ["Sam"]
    assert len(list(trash_directory.iterdir())) == 3 and len(list(library.directory.iterdir())) == 1


def test_export_array_writes_ntu_shape(library, tmp_path):
    assert export_array([library.directory], tmp_path / "a.npz") == 3
    arrays = np.load(tmp_path / "a.npz")
    assert arrays["x"].shape == (3, 3, 300, 25, 2)
    pairs = zip(arrays["subjects"], arrays["labels"][arrays["y"]], strict=True)
    assert set(pairs) == {("Zoë", "wave"), ("zoë", "kick"), ("Sam", "wave")}
    clip = arrays["x"][0]
    length = arrays["lengths"][0]
    assert clip[2, :length, 0, 0].min() > 2 and not clip[:, length:].any() and 40 < length < 55


@pytest.mark.parametrize("fps", [12, 30, 60])
def test_convert_to_openpose_preserves_times_sides_and_labels(tmp_path, fps):
    source = create_recording(1.0, "wave", 0.5, fps=fps)
    convert(source, tmp_path / "take.json")
    reloaded = open_source(tmp_path / "take.json")
    (wave,) = source.info.labels
    assert reloaded.info.layout is BODY_25 and reloaded.info.labels == source.info.labels
    assert reloaded.info.span == pytest.approx(source.info.span, abs=0.02)
    pixels = next(reloaded.frames((wave.start + wave.end) / 2)).people[0].pixels
    right, left = (pixels[BODY_25.joints.index(name)] for name in ("RWrist", "LWrist"))
    assert (right < left).all()  # The raised right hand is at the image's upper left.


EDIT_STRATEGY = st.tuples(st.sampled_from(["add", "move", "split", "delete"]), st.floats(-1, 3))


@given(st.lists(EDIT_STRATEGY, max_size=8))
def test_labelling_edits_persist_and_support_undo_and_redo(edits):
    with tempfile.TemporaryDirectory() as directory:
        path = convert(create_recording(0.2, "wave", 0.2), Path(directory) / "a.kgs")[0]
        editor = Labelling(path)
        history = [editor.labels]
        for edit_type, time in edits:
            first_label = next(iter(editor.labels), Segment(0, 1, "new"))
            try:
                if edit_type == "split":
                    editor.split(first_label, time)
                elif edit_type == "delete":
                    editor.change(first_label)
                else:
                    new_label = replace(first_label, start=time, end=time + 0.5)
                    editor.change(None if edit_type == "add" else first_label, new_label)
            except KinegraphError:
                assert editor.labels == history[-1]
            if editor.labels != history[-1]:
                history.append(editor.labels)
            assert all(
                0 <= segment.start < segment.end <= editor.span[1] for segment in editor.labels
            )
        for operation, states in ((editor.undo, history[-2::-1]), (editor.redo, history[1:])):
            for state in states:
                operation()
                assert editor.labels == Labelling(path).labels == state


def test_labelling_accepts_str_path(tmp_path):
    path = convert(create_recording(0.2, "wave", 0.2), tmp_path / "a.kgs")[0]
    editor = Labelling(str(path))
    editor.change(editor.labels[0])
    assert Labelling(path).labels == ()


def test_library_add_with_subject_leaves_source_info_unchanged(tmp_path):
    source = create_recording("wave", subject="1")
    original_info = source.info
    path = Library(tmp_path).add(source, "Sam")
    assert source.info is original_info
    with open_source(path) as session:
        assert (session.info.subject, session.info.labels) == ("Sam", original_info.labels)


def test_entries_cache_matches_new_library_after_each_change(library, monkeypatch):
    def read_labels(library):
        return [(entry.path, entry.info.labels) for entry in library.entries()]

    def assert_cache_is_current():
        for _ in range(2):
            assert read_labels(library) == read_labels(Library(library.directory))

    path = library.add(create_recording(1.0))
    for segment in (Segment(0.1, 0.2, "bow"), Segment(0.3, 0.4, "nod")):  # Within one timestamp.
        Labelling(library.entries()[0].path).change(None, segment)
        assert_cache_is_current()
    monkeypatch.setattr("capture.library.library._TIMESTAMP_RESOLUTION_SECONDS", -1)
    assert library.entries()[0] is library.entries()[0]
    library.relabel("wave", "greet")
    assert_cache_is_current()
    for text in ("start,end,label\n0.1,0.5,hop\n", "start,end,label\n0.1,0.5,skip\n"):
        path.with_suffix(".labels.csv").write_text(text)
        assert_cache_is_current()
    assert any(entry.label_counts == {"skip": 1} for entry in library.entries())
    library.remove([path])
    assert_cache_is_current()
