"""Measures teaching: `python -m tests.benchmarks.few_shot BENCHMARK DATA MODEL`.

BENCHMARK is `machete` or `progress` for Machete, `precog` for PRECOG, or `poses` for the directory
of packs.
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import pairwise, permutations
from pathlib import Path

import numpy as np

from capture.datasets.directory import open_dataset
from kinegraph import Recognizer, evaluate, load_model
from recognition.evaluation.robustness import CONDITIONS, LEGS_HIDDEN
from recognition.evaluation.track_source import TrackSource
from recognition.few_shot.teach import teach_from_examples
from recognition.offline.classification import compute_clip_scores
from recognition.tracks import read_labeled_tracks, read_tracks

MACHETE_SHOT_COUNTS = (1, 3)
PRECOG_SHOT_COUNT = 3
PRECOG_TRIAL_COUNT = 5

# Kinder-Gator leaves the side to the performer, so these are relabeled by the higher wrist.
ONE_ARM_POSES = {
    "raise your hand": "hand up",
    "raise your other hand": "hand up",
    "raise your arm to one side": "arm out",
    "raise your arm to the other side": "arm out",
}
ARM_POSES = ("make the letter y", "left hand up", "right hand up", "left arm out", "right arm out")
LETTER_POSES = tuple(f"make the letter {letter}" for letter in "acmty")
HELD_LABEL_PREFIXES = ("make the letter", "left", "right")


def read_clips_by_subject(data_directory, base, protocol):
    """Return the clips of the training split, as {subject: {label: [clip, ...]}}."""
    clips = defaultdict(lambda: defaultdict(list))
    for source in open_dataset(data_directory).iter_sources("train", protocol):
        for track in read_labeled_tracks(source, base.layout):
            for segment, clip in track.iter_clips():
                clips[int(source.info.subject)][segment.label].append(clip)
    return clips


def teach_from_clips(clips, base):
    examples = [(clip, "") for clip in clips]
    return teach_from_examples(examples, base, keep=False, warn=lambda _: None)


def benchmark_machete(data_directory, base):
    """Teach from each subject's first examples, and classify all clips of the other subjects."""
    clips_by_subject = read_clips_by_subject(data_directory, base, "all")
    for shot_count in MACHETE_SHOT_COUNTS:
        results = []
        even_subject_results = []
        durations = []
        for training_subject, clips_by_label in clips_by_subject.items():
            start_time = time.perf_counter()
            examples = [clip for clips in clips_by_label.values() for clip in clips[:shot_count]]
            model = teach_from_clips(examples, base)
            durations.append(time.perf_counter() - start_time)
            for test_subject in clips_by_subject.keys() - {training_subject}:
                is_correct = [
                    model.labels[compute_clip_scores(model, clip).argmax()] == label
                    for label, clips in clips_by_subject[test_subject].items()
                    for clip in clips
                ]
                results += is_correct
                if training_subject % 2 == test_subject % 2 == 0:
                    even_subject_results += is_correct
        print(
            f"{shot_count} examples: {np.mean(results):.2%} of {len(results)}, "
            f"{np.mean(even_subject_results):.2%} among even subjects; "
            f"teaching took {max(durations):.2f} s at most"
        )


def benchmark_precog(data_directory, base):
    """Run seeded trials in which each example of an action comes from a different odd subject."""
    subject_clips = read_clips_by_subject(data_directory, base, None).values()
    labels = sorted({label for clips_by_label in subject_clips for label in clips_by_label})
    for seed in range(PRECOG_TRIAL_COUNT):
        rng = np.random.default_rng(seed)
        examples = []
        for label in labels:
            pools = [clips[label] for clips in subject_clips if clips[label]]
            for pool_index in rng.permutation(len(pools))[:PRECOG_SHOT_COUNT]:
                pool = pools[pool_index]
                examples.append(pool[rng.integers(len(pool))])
        print(evaluate(data_directory, teach_from_clips(examples, base), continuous=True))


def compute_ranks(values):
    """Return the rank of each of `values`. Ties get their mean rank."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2


def measure_progress(recognizer, clip):
    """Return Spearman's correlation of time and progress, which is 0 under any other label."""
    readings = [
        reading
        for _, update in recognizer.updates(clip.iter_frames())
        for reading in update.readings
    ]
    progress = [item.progress if item.label == clip.clip_label else 0 for item in readings]
    if not np.ptp(progress):
        return 0.0
    return np.corrcoef(compute_ranks(progress), np.arange(len(progress)))[0, 1]


def benchmark_progress(data_directory, base):
    """Teach each even subject's first examples, and stream the next even subject's last ones."""
    clips_by_subject = read_clips_by_subject(data_directory, base, "all")
    subjects = [subject for subject in clips_by_subject if subject % 2 == 0]
    correlations = []
    for teacher, subject in pairwise([*subjects, subjects[0]]):
        model = teach_from_clips([clips[0] for clips in clips_by_subject[teacher].values()], base)
        recognizer = Recognizer(model, device="cpu")
        correlations += [
            measure_progress(recognizer, clips[-1]) for clips in clips_by_subject[subject].values()
        ]
    quartiles = np.quantile(correlations, [0.25, 0.5, 0.75]).round(3)
    print(f"Quartiles of the rank correlation in {len(correlations)} clips: {quartiles}")


def read_pose_clips(pack_path, base):
    """Return the even subjects' clips, as {subject: {label: clip}}."""
    wrists = [base.layout.parts.index(f"{side}_wrist") for side in ("left", "right")]
    clips = defaultdict(dict)
    for source in open_dataset(pack_path).iter_sources("test", None):
        (clip,) = read_labeled_tracks(source, base.layout)
        label = clip.clip_label
        if label in ONE_ARM_POSES:
            heights = np.quantile(clip.joints[:, wrists, 1], 0.75, axis=0)
            label = f"{('left', 'right')[heights.argmax()]} {ONE_ARM_POSES[label]}"
        segment = replace(clip.clip_segment, label=label)
        clips[source.info.subject][label] = replace(clip, labels=(segment,))
    return clips


@cache
def get_recognizer(model):
    return Recognizer(model, device="cpu")


def detect_labels(model, track):
    """Stream `track` through a recognizer, and return the labels of its events."""
    return [event.label for event in get_recognizer(model).events(TrackSource(track))]


def teach_poses(clips_by_subject, labels, base):
    """Return a model per subject, taught from their one clip of each of `labels`."""
    return {
        subject: teach_from_clips([clips[label] for label in labels if label in clips], base)
        for subject, clips in clips_by_subject.items()
    }


def score_poses(title, models, clips_by_subject, labels, transform):
    """Print how often a clip raises its label, and another. A brief hold teaches a movement."""
    rows = []
    for teacher, subject in permutations(models, 2):
        model = models[teacher]
        pose_labels = {example.clip_label for example in model.examples if example.is_pose}
        for label in clips_by_subject[subject].keys() & labels:
            found = set(detect_labels(model, transform(clips_by_subject[subject][label])))
            rows.append((label in found, bool(found - {label}), label in pose_labels))
    is_found, has_other, is_pose = np.array(rows).T
    print(
        f"{title}: {is_found.mean():.1%} of {len(rows)} clips raise their label and "
        f"{has_other.mean():.1%} another; {is_found[is_pose].mean():.1%} of the {is_pose.sum()} "
        "whose example was taken as a held pose"
    )


def score_false_poses(title, models, tracks):
    """Print the events per minute in `tracks`, which are divided among `models`."""
    event_count = sum(
        len(detect_labels(models[index % len(models)], track)) for index, track in enumerate(tracks)
    )
    minutes = sum(np.ptp(track.times) for track in tracks) / 60
    print(f"{title}: {event_count / minutes:.2f} false events a minute in {minutes:.0f} minutes")


def benchmark_poses(pack_directory, base):
    """Teach five poses from each even subject of Kinder-Gator, and stream the others' clips."""
    clips_by_subject = read_pose_clips(Path(pack_directory, "kinder-gator.npz"), base)
    models = teach_poses(clips_by_subject, ARM_POSES, base)
    transforms = {"3D": lambda clip: clip} | {key: CONDITIONS[key] for key in ("2D", LEGS_HIDDEN)}
    for name, transform in transforms.items():
        score_poses(f"Arm poses, {name}", models, clips_by_subject, ARM_POSES, transform)
    letter_models = teach_poses(clips_by_subject, LETTER_POSES, base)
    score_poses("Letters, 3D", letter_models, clips_by_subject, LETTER_POSES, transforms["3D"])

    pose_models = [
        replace(model, examples=poses)
        for model in models.values()
        if (poses := tuple(example for example in model.examples if example.is_pose))
    ]
    other_clips = [
        clip
        for clips in clips_by_subject.values()
        for label, clip in clips.items()
        if not label.startswith(HELD_LABEL_PREFIXES)
    ]
    score_false_poses("Kinder-Gator's other actions", pose_models, other_clips)
    idle_sources = open_dataset(Path(pack_directory, "reactidle.npz")).iter_sources("test", None)
    idle_tracks = [track for source in idle_sources for track in read_tracks(source, base.layout)]
    score_false_poses("ReActIdle", pose_models, idle_tracks)


BENCHMARKS = {
    "machete": benchmark_machete,
    "poses": benchmark_poses,
    "precog": benchmark_precog,
    "progress": benchmark_progress,
}

if __name__ == "__main__":
    dataset_name, data_path, model_path = sys.argv[1:]
    BENCHMARKS[dataset_name](data_path, load_model(model_path))
