"""The default recognizer against `every_frame=True` on test subjects: events, and their delay.

Usage: `python -m tests.benchmarks.schedule DATASET...`
"""

import sys

import numpy as np

from capture.datasets.directory import open_dataset
from kinegraph import Recognizer
from recognition.evaluation.matching import EventCounts
from recognition.evaluation.streams import create_ground_truth


def iter_added_delays(expected, actual):
    """Yield how much later each event of `expected` is emitted in `actual`, if it is there once."""
    for expected_time, reference in expected:
        times = [
            time
            for time, event in actual
            if (event.person, event.label) == (reference.person, reference.label)
            and reference.start < (event.start + event.end) / 2 < reference.end
        ]
        if len(times) == 1:
            yield times[0] - expected_time


def print_comparison(dataset_paths):
    recognizers = {
        "Every frame": Recognizer(device="cpu", every_frame=True),
        "Default": Recognizer(device="cpu"),
    }
    event_counts = {name: EventCounts() for name in recognizers}
    delays = []
    for dataset in map(open_dataset, dataset_paths):
        for path, source in dataset.iter_sources_with_paths("test"):
            timed_events = []
            for name, recognizer in recognizers.items():
                updates = [(frame.time, update) for frame, update in recognizer.updates(source)]
                found = [(time, event) for time, update in updates for event in update.events]
                truth = create_ground_truth(recognizer.model, dataset, path, source.info)
                event_counts[name].add_recording([event for _, event in found], truth)
                # An event that the end of the recording finalizes has no delay of its own.
                timed_events.append([item for item in found if item[0] < source.info.span[1]])
            delays += iter_added_delays(*timed_events)
    for name, counts in event_counts.items():
        print(
            f"{name}: {counts.found.total()} of {counts.expected.total()} actions; "
            f"{counts.false.total()} false events in {counts.seconds / 60:.0f} minutes"
        )
    mean_ms = 1000 * np.mean(delays)
    percentiles_ms = 1000 * np.percentile(delays, [5, 50, 95])
    print(f"Added delay of {len(delays)} events: mean {mean_ms:.0f} ms")
    print(f"5th percentile, median and 95th percentile: {percentiles_ms.round()} ms")


if __name__ == "__main__":
    print_comparison(sys.argv[1:])
