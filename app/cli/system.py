"""The `doctor` and `bench` commands."""

import importlib
import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from app.benchmarks.harness import BenchmarkConfig, BenchmarkResult
from app.cli.options import JsonOption, ModelOption, add_source_options
from capture.errors import KinegraphError
from capture.source import SourceOptions

_DEFAULT_BENCHMARKS = ("live", "reading")
_BENCHMARKS = (
    *_DEFAULT_BENCHMARKS,
    "start",
    "files",
    "commands",
    "window",
    "library",
    "video",
    "three-people",
    "training",
    "fine-tuning",
    "endurance",
    "data-size",
)
_TABLE_HEADER = f"{'':50}{'median':>10}{'99th':>14}{'speed-up':>10}"


def print_diagnostics(as_json: JsonOption = False) -> None:
    """Check the sensors, weights and GPU, and print how to fix each problem."""
    from app.diagnostics import run_diagnostics

    if as_json:
        print(json.dumps([result._asdict() for result in run_diagnostics()]))
        return
    for result in run_diagnostics():
        print(f"{result.part:10}{'yes' if result.usable else 'no':5}{result.detail}", flush=True)


@add_source_options
def run_benchmarks(
    options: SourceOptions,
    parts: Annotated[
        list[str] | None,
        Argument(metavar="[PART]...", help=f"{', '.join(_BENCHMARKS)}. Default: the first two."),
    ] = None,
    model_path: ModelOption = None,
    data_path: Annotated[
        Path | None,
        Option("--data", metavar="DIRECTORY", help="Videos or clips, if a part needs them."),
    ] = None,
    mediapipe_python: Annotated[
        Path | None,
        Option("--mediapipe", metavar="PYTHON", help="An interpreter with MediaPipe, for video."),
    ] = None,
    size: Annotated[float, Option(min=1e-4, max=10, help="Scales inputs and rounds.")] = 1.0,
    as_json: JsonOption = False,
) -> None:
    """Time each stage against its baseline."""
    if unknown_parts := [part for part in parts or () if part not in _BENCHMARKS]:
        raise KinegraphError(
            f"There is no part {unknown_parts[0]!r}; choose {', '.join(_BENCHMARKS)}."
        )
    records: list[dict[str, object]] = []
    for part in parts or _DEFAULT_BENCHMARKS:
        module = importlib.import_module(f"app.benchmarks.{part.replace('-', '_')}")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
            config = BenchmarkConfig(
                Path(temporary_directory), options, model_path, data_path, mediapipe_python, size
            )
            for result in module.run_benchmark(config):
                if not as_json:
                    _print_result_row(result, include_header=not records)
                records.append({"part": part, **asdict(result)})
    if as_json:
        print(json.dumps(records))


def _print_result_row(result: BenchmarkResult, include_header: bool) -> None:
    if include_header:
        print(_TABLE_HEADER)
    p99 = "" if result.p99 is None else f"{result.p99:.2f}"
    ratio = "" if result.ratio is None else f"{result.ratio:.1f}x"
    row = f"{result.name:50}{result.value:10.2f} {result.unit:3}{p99:>10}{ratio:>10}"
    print(row.rstrip(), flush=True)
