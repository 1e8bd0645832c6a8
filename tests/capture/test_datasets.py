import shutil
from dataclasses import replace

import numpy as np
import pytest

from app.outputs.events_csv import CsvOutput
from capture.datasets.directory import open_dataset
from capture.datasets.ntu_exclusions import EXCLUDED_CLIP_NAMES
from capture.skeleton.segment import Segment
from kinegraph import KinegraphError, Recognizer, SourceOptions, convert, open_source
from tests.capture.samples import write_sample_files
from tests.synthetic_person import create_recording


@pytest.mark.parametrize(
    ("directory_name", "protocol", "train_count", "test_count"),
    [
        ("msr-action3d", None, 284, 273),
        ("utd-mhad", None, 431, 430),
        ("utkinect", None, 10, 10),
        ("precog", None, 36, 34),
        ("machete", None, 425, 425),
        ("nw-ucla", "cross-view", 1020, 464),
    ],
)
def test_list_split_files_public_dataset_matches_published_sizes(
    public_data_root, directory_name, protocol, train_count, test_count
):
    dataset = open_dataset(public_data_root / directory_name)
    assert [len(dataset.list_split_files(split, protocol)) for split in ("train", "test")] == [
        train_count,
        test_count,
    ]


def test_list_split_files_msr_subsets_match_published_sizes(public_data_root):
    dataset = open_dataset(public_data_root / "msr-action3d")
    sizes = [
        sum(len(dataset.list_split_files(split, f"AS{n}")) for split in ("train", "test"))
        for n in (1, 2, 3)
    ]
    assert sizes == [219, 228, 222]


@pytest.mark.parametrize(
    ("directory_name", "split", "expected_count"),
    [("precog", "test", 172), ("utkinect", "all", 199)],
)
def test_iter_sources_public_dataset_matches_published_label_count(
    public_data_root, directory_name, split, expected_count
):
    sources = open_dataset(public_data_root / directory_name).iter_sources(
        "test", "all" if split == "all" else None
    )
    assert sum(len(source.info.labels) for source in sources) == expected_count


@pytest.mark.parametrize(
    "directory_name", ["msr-action3d", "utd-mhad", "precog", "machete", "msr-daily"]
)
def test_public_dataset_joints_follow_kinect_axes(public_data_root, directory_name):
    source = open_source(open_dataset(public_data_root / directory_name).files[0])
    joints = np.median([frame.people[0].joints for frame in source if frame.people], axis=0)
    positions = dict(zip(source.info.layout.parts, joints, strict=True))
    assert (
        positions["head"][1]
        > positions["collar"][1]
        > positions["pelvis"][1]
        > positions["left_ankle"][1]
    )
    assert positions["left_shoulder"][0] < positions["right_shoulder"][0]


def test_list_split_files_ntu_protocols_select_expected_setups(tmp_path):
    for name in ("S001C001P001", "S002C002P003", "S018C003P045", "S019C001P041"):
        (tmp_path / f"{name}R001A001.skeleton").touch()
    dataset = open_dataset(tmp_path)

    def list_setups(protocol):
        return [
            [int(path.name[1:4]) for path in dataset.list_split_files(split, protocol)]
            for split in ("train", "test")
        ]

    assert list_setups("xsub60") == [[1], [2]]
    assert list_setups("xview60") == [[2], [1]]
    assert list_setups("xsub120") == list_setups(None) == [[1, 18], [2, 19]]
    assert list_setups("xset120") == [[2, 18], [1, 19]]
    with pytest.raises(KinegraphError, match="choose from cross-subject, xsub60"):
        list_setups("as1")


def test_open_dataset_subdirectories_define_labels_and_unrelated_files_are_ignored(tmp_path):
    for action in ("wave", "座る"):
        (tmp_path / action).mkdir()
        source = create_recording("wave")
        source.info = replace(source.info, labels=())
        convert(source, tmp_path / action / "1.csv")
        for unrelated_name in (".DS_Store", "._1.csv", "README.txt", "photo.png"):
            (tmp_path / action / unrelated_name).write_bytes(b"\xff")
    labels = [
        source.info.labels[0].label for source in open_dataset(tmp_path).iter_sources("train")
    ]
    assert labels == ["wave", "座る"]


def test_open_dataset_empty_or_missing_directory_raises_error(tmp_path):
    with pytest.raises(KinegraphError, match="no recordings"):
        open_dataset(tmp_path)
    with pytest.raises(KinegraphError, match="missing: no such"):
        open_dataset(tmp_path / "missing")


def write_take(path, label=None):
    """Write a short skeleton CSV or session, with one label unless `label` is None."""
    path.parent.mkdir(exist_ok=True)
    source = create_recording(0.3)
    source.info = replace(source.info, labels=(Segment(0, 0.2, label),) if label else ())
    convert(source, path)


def list_labels(directory, reports=None):
    options = SourceOptions(report=([] if reports is None else reports).append)
    sources = open_dataset(directory, options).iter_sources("train")
    return [segment.label for source in sources for segment in source.info.labels]


@pytest.mark.parametrize("unlabeled_name", ["anna/2.csv", "bob/1.csv"])
def test_iter_sources_directories_named_after_people_report_unlabeled_take(
    tmp_path, unlabeled_name
):
    write_take(tmp_path / "anna/1.csv", "wave")
    write_take(tmp_path / "carl/1.kgs", "kick")
    write_take(tmp_path / unlabeled_name)
    reports = []
    assert list_labels(tmp_path, reports) == ["wave", "kick"]
    (report,) = reports
    assert f"{tmp_path / unlabeled_name} has no labels" in report


def test_iter_sources_action_directories_mix_with_labeled_recordings(tmp_path):
    for name in ("bow/1.csv", "bow/2.csv", "wave/2.csv"):
        write_take(tmp_path / name)
    write_take(tmp_path / "sessions/1.kgs", "kick")
    write_take(tmp_path / "wave/1.csv", "wave")
    assert list_labels(tmp_path) == ["bow", "bow", "kick", "wave", "wave"]


def test_iter_sources_labels_differing_in_case_or_unicode_form_are_equal(tmp_path):
    for index, label in enumerate(["cafe\u0301", "caf\u00e9", "CAF\u00c9", "wave", "Wave"]):
        write_take(tmp_path / f"{index}.csv", label)
    write_take(tmp_path / "WAVE/1.csv")
    assert list_labels(tmp_path) == ["caf\u00e9"] * 3 + ["wave"] * 3


def test_iter_sources_session_uses_sidecar_labels(tmp_path):
    write_take(tmp_path / "monday.kgs")
    (tmp_path / "monday.labels.csv").write_text("start,end,label\n0,0.2,bow\n")
    assert list_labels(tmp_path) == ["bow"]


def test_open_dataset_events_csv_is_ignored(tmp_path):
    write_take(tmp_path / "take.csv", "wave")
    output = CsvOutput(tmp_path / "events.csv")
    frame = next(iter(create_recording(0.1)))
    output.add(frame, Recognizer().update(frame))
    output.close()
    assert open_dataset(tmp_path).files == (tmp_path / "take.csv",)
    with pytest.raises(KinegraphError, match="recognized events"):
        open_source(output.path)


def test_open_dataset_image_directories_need_labels_beside_other_recordings(tmp_path):
    for name in ("clip", "photos"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.jpg").touch()
    assert open_dataset(tmp_path).files == (tmp_path / "clip", tmp_path / "photos")
    write_take(tmp_path / "take.csv", "wave")
    (tmp_path / "clip.labels.csv").write_text("start,end,label\n0,0.2,bow\n")
    assert open_dataset(tmp_path).files == (tmp_path / "clip", tmp_path / "take.csv")


def test_open_dataset_ntu_clips_without_skeletons_are_omitted(tmp_path):
    assert len(EXCLUDED_CLIP_NAMES) == 535
    assert sum(name < "S018" for name in EXCLUDED_CLIP_NAMES) == 302
    clip_path = write_sample_files(tmp_path)["ntu"]
    directory = tmp_path / "ntu"
    directory.mkdir()
    for name in (clip_path.name, "S001C002P006R001A008.skeleton"):
        shutil.copy(clip_path, directory / name)
    (directory / "S001C001P003R001A001.skeleton").write_text("2\n0\n0\n")
    sources = open_dataset(directory).iter_sources("test")
    assert [source.info.name for source in sources] == [clip_path.name]
