"""BlazePose with and without `--every-frame` on a dataset's videos: landmarks, IDs and events.

Usage: `python -m tests.benchmarks.interpolation VIDEO_DIRECTORY [test|train]`

Each person of the every-frame path is compared with the nearest person of the default path, at the
nose and the limbs' joints that both find. Distances are in the image plane.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from capture.datasets.directory import open_dataset
from capture.pose.blazepose.track import MAIN_JOINTS
from capture.skeleton.layouts import BLAZEPOSE
from kinegraph import Recognizer, SourceOptions
from recognition.evaluation.matching import EventCounts
from recognition.evaluation.streams import create_ground_truth

WRISTS = [BLAZEPOSE.parts.index(f"{side}_wrist") for side in ("left", "right")]
MIN_CONFIDENCE = 0.5


def compute_distances(expected, actual):
    """Return each joint's distance in centimeters, or NaN where a person lacks the joint."""
    is_valid = np.minimum(expected.confidence, actual.confidence) > MIN_CONFIDENCE
    if is_valid.sum() < 2:
        return np.full(len(BLAZEPOSE), np.nan)
    meters_per_pixel = np.ptp(expected.joints[is_valid, 1]) / np.ptp(expected.pixels[is_valid, 1])
    distances = np.linalg.norm(actual.pixels - expected.pixels, axis=1)
    return np.where(is_valid, 100 * meters_per_pixel * distances, np.nan)


def iter_distances(expected_frames, actual_frames):
    for expected_frame, actual_frame in zip(expected_frames, actual_frames, strict=True):
        for expected in expected_frame.people if actual_frame.people else ():
            offsets = [
                np.abs(other.pixels - expected.pixels).sum() for other in actual_frame.people
            ]
            yield compute_distances(expected, actual_frame.people[np.argmin(offsets)])


def print_comparison(directory, split="test"):
    recognizer = Recognizer(device="cpu")
    datasets = {
        "Every frame": open_dataset(directory, SourceOptions(every_frame=True)),
        "Default": open_dataset(directory),
    }
    event_counts = defaultdict(EventCounts)
    totals = defaultdict(Counter)
    distances = []
    for path, _ in datasets["Default"].iter_sources_with_paths(split):
        recordings = []
        for name, dataset in datasets.items():
            with dataset.open_file(path) as source:
                truth = create_ground_truth(recognizer.model, dataset, path, source.info)
                frames = [replace(frame, image=None) for frame in source]
            event_counts[name].add_recording(list(recognizer.events(frames)), truth)
            person_ids = {person.id for frame in frames for person in frame.people}
            totals[name].update(
                videos=1,
                single_id=len(person_ids) == 1,
                frames=len(frames),
                tracked=sum(bool(frame.people) for frame in frames),
            )
            recordings.append(frames)
        distances += iter_distances(*recordings)
    for name, counts in event_counts.items():
        total = totals[name]
        print(
            f"{name}: {counts.found.total()} of {counts.expected.total()} actions; "
            f"{counts.false.total()} false events, {counts.false_per_minute:.1f} a minute; "
            f"one id in {total['single_id']} of {total['videos']} videos; "
            f"a skeleton in {total['tracked']} of {total['frames']} frames"
        )
    for name, joints in (("Joints", MAIN_JOINTS), ("Wrists", WRISTS)):
        percentiles = np.nanpercentile(np.array(distances)[:, joints], [50, 95, 99])
        print(f"{name}: median, 95th and 99th percentile of {percentiles.round(1)} cm")


if __name__ == "__main__":
    print_comparison(*sys.argv[1:])
