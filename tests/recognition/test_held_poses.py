"""Tests of teaching and detecting held poses."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kinegraph
from capture.recording import Recording, SkeletonArrays
from capture.skeleton.layouts import COMMON
from capture.source import SourceInfo
from kinegraph import Guide, Plan, Recognizer, Recorder, Segment, load_model
from recognition.evaluation.robustness import CONDITIONS, LEGS_HIDDEN
from recognition.events import Candidate
from recognition.few_shot.detector import TaughtDetector
from recognition.few_shot.holds import find_hold
from recognition.few_shot.teach import teach_from_examples
from recognition.tracks import read_tracks
from tests.synthetic_person import SIDE_SIGNS, create_pose, create_recording

TRANSITION_SECONDS = 0.5


def create_arm_pose(left_degrees, right_degrees):
    """Return a standing pose whose straight arms are raised sideways."""
    joints = create_pose()
    for side, degrees in (("left", left_degrees), ("right", right_degrees)):
        angle = np.radians(degrees)
        direction = np.array([SIDE_SIGNS[side] * np.sin(angle), -np.cos(angle), 0])
        shoulder = joints[COMMON.parts.index(f"{side}_shoulder")]
        joints[COMMON.parts.index(f"{side}_elbow")] = shoulder + 0.27 * direction
        joints[COMMON.parts.index(f"{side}_wrist")] = shoulder + 0.51 * direction
    return joints


def seat_pose(joints):
    """Return `joints` with the thighs horizontal."""
    joints = joints.copy()
    for part in ("left_knee", "left_ankle", "right_knee", "right_ankle"):
        joints[COMMON.parts.index(part)] += (0, 0.42, -0.42)
    return joints


POSES = {
    "rest": create_pose(),
    "T": create_arm_pose(90, 90),
    "Y": create_arm_pose(150, 150),
    "left up": create_arm_pose(170, 10),
    "right up": create_arm_pose(10, 170),
    "leg up": create_pose("kick", 0.5),
    "seated": seat_pose(create_pose()),
    "seated T": seat_pose(create_arm_pose(90, 90)),
}


def record_poses(*steps, label=None, fps=15):
    """Return a recording of (pose name, seconds) `steps`, with a transition between each two."""
    key_times = np.cumsum([(TRANSITION_SECONDS, seconds) for _, seconds in steps])
    key_times -= TRANSITION_SECONDS
    key_poses = np.array([POSES[name] for name, _ in steps]).repeat(2, 0)
    times = np.arange(0, key_times[-1], 1 / fps)
    weights = np.array([np.interp(times, key_times, row) for row in np.eye(len(key_times))])
    joints = np.tensordot(weights.T, key_poses, 1)
    joints += np.random.default_rng(0).normal(0, 0.004, joints.shape)
    labels = (Segment(0, times.item(-1), label),) if label else ()
    arrays = SkeletonArrays(times, joints.astype(np.float32), np.ones(joints.shape[:2], np.float32))
    return Recording(SourceInfo("poses", "", COMMON, labels=labels), arrays)


def read_clip(recording):
    return replace(read_tracks(recording, COMMON)[0], labels=recording.info.labels)


def teach_recordings(base, *recordings, keep=False):
    warnings = []
    examples = [(read_clip(recording), "x") for recording in recordings]
    return teach_from_examples(examples, base, keep, warnings.append), warnings


def detect_labels(model, frames):
    return [event.label for event in Recognizer(model, device="cpu").events(frames)]


@pytest.fixture(scope="module")
def pose_model(tmp_path_factory):
    """A model of three arm poses and no movement, after a save and load round trip."""
    directory = tmp_path_factory.mktemp("poses")
    for index, name in enumerate(("T", "Y", "right up")):
        recording = record_poses(("rest", 0.3), (name, 1.5), ("rest", 0.3), label=name)
        kinegraph.convert(recording, directory / f"{index}.kgs")
    path = tmp_path_factory.mktemp("models") / "poses.safetensors"
    kinegraph.teach(*sorted(directory.iterdir()), warn=pytest.fail).save(path)
    return load_model(path)


@pytest.mark.parametrize(
    ("steps", "is_pose"),
    [
        ([("Y", 2)], True),
        ([("rest", 0.3), ("Y", 2)], True),
        ([("Y", 2), ("rest", 1)], True),
        ([("rest", 3), ("Y", 1.5), ("rest", 3)], True),
        ([("seated", 1), ("seated T", 1.5)], True),
        ([("rest", 0.3), ("Y", 0.3), ("rest", 2)], False),
        ([("T", 0.3), ("Y", 0.3), ("T", 2)], False),
        ([("rest", 0.3), ("seated", 2)], False),
        ([("rest", 2)], False),
    ],
)
@pytest.mark.parametrize("has_depth", [True, False])
def test_find_hold_distinguishes_pose_from_movement_and_rest(steps, is_pose, has_depth):
    clip = read_clip(record_poses(*steps))
    hold = find_hold(clip if has_depth else CONDITIONS["2D"](clip), kinegraph.Preprocessing())
    assert (hold is not None) == is_pose


@settings(max_examples=5)
@given(st.lists(st.sampled_from(["T", "Y", "right up", "left up"]), min_size=1, max_size=3))
def test_recognizer_each_hold_gives_one_event(pose_model, names):
    steps = [step for name in names for step in (("rest", 0.4), (name, 1.0))]
    expected = [name for name in names if name != "left up"]
    assert detect_labels(pose_model, record_poses(*steps)) == expected


@pytest.mark.parametrize("condition", CONDITIONS)
def test_recognizer_degraded_input_detects_consecutive_poses(pose_model, condition):
    track = read_clip(record_poses(("rest", 0.6), ("T", 1), ("Y", 1), ("rest", 0.6), fps=20))
    assert detect_labels(pose_model, CONDITIONS[condition](track).iter_frames()) == ["T", "Y"]


def test_recognizer_long_hold_is_acting_until_released(pose_model):
    recording = record_poses(("seated", 1), ("seated T", 5), ("seated", 1))
    updates = [update for _, update in Recognizer(pose_model, device="cpu").updates(recording)]
    readings = [update.readings[0] for update in updates if 2.1 < update.time < 6.5]
    assert {(item.state, item.label, item.progress) for item in readings} == {("acting", "T", None)}
    (event,) = [event for update in updates for event in update.events]
    assert (event.start, event.end) == pytest.approx((1.5, 6.5), abs=0.3)


def test_recognizer_leg_pose_with_hidden_legs_gives_no_event(pose_model):
    model, _ = teach_recordings(pose_model, record_poses(("leg up", 2), label="leg up"), keep=True)
    track = read_clip(record_poses(("rest", 1), ("leg up", 1), ("T", 1)))
    assert detect_labels(model, track.iter_frames()) == ["leg up", "T"]
    assert detect_labels(model, CONDITIONS[LEGS_HIDDEN](track).iter_frames()) == ["T"]


def test_teach_movement_and_poses_recognizes_and_classifies_both(pose_model):
    model, warnings = teach_recordings(pose_model, create_recording("kick"), keep=True)
    assert ([example.is_pose for example in model.examples], warnings) == ([True] * 3 + [False], [])
    for label, recording in (
        ("kick", create_recording(0.5, "kick", 0.5, seed=4)),
        ("Y", record_poses(("rest", 0.5), ("Y", 1.5))),
    ):
        assert detect_labels(model, recording) == [label]
        assert kinegraph.classify(recording, model).label == label


def test_teach_inconsistent_or_similar_poses_warns(pose_model):
    hold = record_poses(("T", 2), label="wings")
    movement = record_poses(("rest", 0.3), ("T", 0.1), ("rest", 0.3), label="wings")
    _, warnings = teach_recordings(pose_model, hold, hold, movement, keep=True)
    assert warnings == [
        "Skipped the example of 'wings' in x: unlike the others, it holds no pose for 1 s.",
        "'T' and 'wings' are too similar to distinguish reliably.",
    ]


@pytest.mark.parametrize(("hold_seconds", "expected_count"), [(2.0, 0), (0.2, 1)])
def test_filter_trained_events_drops_movement_into_confirmed_pose(
    pose_model, hold_seconds, expected_count
):
    track = read_clip(record_poses(("rest", 0.5), ("right up", hold_seconds), ("rest", 1)))
    frames = track.compute_features(pose_model.preprocessing)
    detector = TaughtDetector(pose_model, has_depth=True)
    events = []
    detector.append_frames(frames, np.zeros((len(frames.times), 0), np.float32))
    for index, time in enumerate(frames.times):
        detector.process_frame(time, threshold=0.6)
        is_raised = index == track.times.searchsorted(1.1)
        events += detector.filter_trained_events([Candidate(0, 0.5, 1.0, 1.0)] if is_raised else [])
    assert len(events) == expected_count


@pytest.mark.parametrize("rest_seconds", [1.0, 3.2], ids=["before the prompt", "at the prompt"])
def test_guide_held_pose_gives_session_that_teaches_pose(tmp_path, pose_model, rest_seconds):
    recording = record_poses(("rest", rest_seconds), ("left up", 6.0 - rest_seconds))
    with Recorder(tmp_path / "a.kgs", recording.info) as recorder:
        guide = Guide(Plan(("left up",), repetitions=1, countdown=1), recorder)
        for frame in recording:
            recorder.add(frame)
            guide.update(frame)
    model = kinegraph.teach(tmp_path / "a.kgs", base=pose_model)
    assert [example.is_pose for example in model.examples] == [True]
    assert detect_labels(model, recording) == ["left up"]
