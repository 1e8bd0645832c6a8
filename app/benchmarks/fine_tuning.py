"""Time and event recall of fine-tuning with the default settings on ten minutes of sessions."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from app.benchmarks.harness import (
    KINEGRAPH_COMMAND,
    BenchmarkConfig,
    BenchmarkResult,
    measure_process,
)
from capture.datasets.dataset import Dataset
from capture.datasets.directory import open_dataset
from capture.errors import KinegraphError
from capture.library.export import convert
from recognition.evaluation.streams import score_streams
from recognition.model import open_model
from recognition.streaming.recognizer import Recognizer

_TRAINING_SECONDS = 600
_TEST_SECONDS = 1200


def run_benchmark(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Run `train --base` on sessions of the training split, and score those of the test split."""
    if not config.data_path:
        raise KinegraphError("The fine-tuning part needs --data with labelled recordings.")
    dataset = open_dataset(config.data_path, config.options)
    training_directory = config.temporary_directory / "train"
    test_directory = config.temporary_directory / "test"
    model_path = config.temporary_directory / "model.safetensors"
    training_files = dataset.list_split_files("train")
    seconds = write_sessions(
        dataset, training_files, config.scale_count(_TRAINING_SECONDS), training_directory
    )
    test_files = dataset.list_split_files("test")
    write_sessions(dataset, test_files, config.scale_count(_TEST_SECONDS), test_directory)

    stats = measure_process(
        *KINEGRAPH_COMMAND,
        *("train", training_directory, "--out", model_path),
        *("--base", config.model_path or "shipped", "--device", config.options.device),
    )
    yield BenchmarkResult(f"fine-tuning on {seconds / 60:.1f} min of sessions", "s", stats.seconds)
    recognizer = Recognizer(open_model(model_path), device=config.options.device)
    (score,) = score_streams([open_dataset(test_directory)], recognizer).datasets
    yield BenchmarkResult(
        f"event recall, of {score.count} test actions", "%", 100 * (score.recall or 0)
    )
    yield BenchmarkResult("false events per minute", "", score.false_per_minute)


def write_sessions(
    dataset: Dataset, files: Sequence[Path], min_seconds: float, directory: Path
) -> float:
    """Convert `files` of each action in turn, in a fixed random order, until `min_seconds`.

    Returns:
        The total duration of the sessions in `directory`, in seconds.
    """
    files_by_label = defaultdict(list)
    for path in random.Random(0).sample(files, len(files)):
        with dataset.open_file(path) as source:
            if source.info.labels:
                files_by_label[source.info.labels[0].label].append(path)
    directory.mkdir()
    seconds = 0.0
    for index, path in enumerate(filter(None, chain(*zip_longest(*files_by_label.values())))):
        if seconds >= min_seconds:
            break
        with dataset.open_file(path) as source:
            convert(source, directory / f"{index}.kgs")
            start, end = source.info.span or (0, 0)
        seconds += end - start
    return seconds
