"""Start-up time of the command and of the window, against the time to import torch."""

import os
import sys
from collections.abc import Iterator
from functools import partial

from app.benchmarks.harness import (
    KINEGRAPH_COMMAND,
    BenchmarkConfig,
    BenchmarkResult,
    compare_timings,
    measure_process,
)

_ROUND_COUNT = 5
_FILE_SECONDS = 12


def run_benchmark(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Time new interpreters. The window's process exits at its first paint or first result."""
    # Imported here, because the process that times the window imports this module.
    from app.benchmarks.synthetic import SyntheticSource
    from capture.library.export import convert

    path = config.temporary_directory / "short.csv"
    convert(SyntheticSource(1, _FILE_SECONDS), path)
    recognize_command = (*KINEGRAPH_COMMAND, "recognize", path, *config.list_model_flags())
    window_command = (sys.executable, "-m", __name__)
    timers = {
        'python -c "import torch"': partial(_time_command, sys.executable, "-c", "import torch"),
        "kinegraph --help": partial(_time_command, *KINEGRAPH_COMMAND, "--help"),
        f"kinegraph recognize, {_FILE_SECONDS} s of skeletons": partial(
            _time_command, *recognize_command
        ),
        "kinegraph, until the window shows": partial(_time_command, *window_command, "paint"),
        "kinegraph, until the demo is recognized": partial(
            _time_command, *window_command, "result"
        ),
    }
    return compare_timings(timers, config.scale_count(_ROUND_COUNT))


def _time_command(*command: object) -> list[float]:
    return [measure_process(*command).seconds]


if __name__ == "__main__":
    import runpy

    from app.gui.live.viewport import Viewport
    from app.rendering.history import ResultHistory

    hooks = {"paint": (Viewport, "paintEvent"), "result": (ResultHistory, "add_update")}
    setattr(*hooks[sys.argv.pop()], lambda *_: os._exit(0))
    runpy.run_module("app", run_name="__main__")  # Equivalent to `python -m app`.
