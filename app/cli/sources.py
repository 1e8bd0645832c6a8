"""Commands that display or store one source: `window`, `record` and `convert`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from app.cli.options import (
    SOURCE_HELP,
    ModelOption,
    OscAddressOption,
    OscSkeletonsOption,
    OverwriteOption,
    SecondsOption,
    add_source_options,
)
from app.cli.parallel import run_for_each, select_process_count
from app.process import check_display
from assets import SHIPPED_MODELS
from capture.errors import FileError, KinegraphError, wrap_file_errors
from capture.files import validate_output_path
from capture.source import Source, SourceOptions

if TYPE_CHECKING:
    from capture.library.recorder import Recorder
    from recognition.offline.guided_recording import Plan

_TERMINAL_BELL = "\a"
_OUTPUT_HELP = (
    "A .kgs session, a .csv table, a .json directory, .trc for OpenSim, .pkl for pyskl, "
    "or the labels as .eaf for ELAN or .boris.csv for BORIS."
)


@add_source_options
def open_window(
    options: SourceOptions,
    source: Annotated[str | None, Argument(help=SOURCE_HELP)] = None,
    model_path: ModelOption = None,
    osc_address: OscAddressOption = None,
    osc_skeletons: OscSkeletonsOption = False,
    setup_name: Annotated[
        str | None, Option("--setup", metavar="NAME", help="A set-up saved in the window.")
    ] = None,
) -> None:
    """Open the window. This is the default command."""
    from app.gui.setups import get_setups_path, load_setup
    from app.runtime.torch_import import preload_torch_runtime
    from capture.sources.factory import DEMO, is_path

    setup = None if setup_name is None else load_setup(setup_name, get_setups_path())
    for name in (source, model_path):
        if name and str(name) not in SHIPPED_MODELS and is_path(name):
            path = Path(name)
            with wrap_file_errors(path):
                path.stat()
    check_display()
    preload_torch_runtime()
    try:
        from app.gui.application import run_window
    except ImportError as error:
        raise KinegraphError(f"Qt does not load ({error}); see docs/troubleshooting.md.") from error
    source = source or (setup.source if setup else DEMO)
    raise Exit(run_window(source, options, model_path, osc_address, osc_skeletons, setup))


@add_source_options
def record_session(
    options: SourceOptions,
    source: Annotated[str, Argument(help=SOURCE_HELP)],
    output_path: Annotated[Path, Option("--out", metavar="FILE", help="The new .kgs session.")],
    seconds: SecondsOption = None,
    subject: Annotated[str, Option(metavar="NAME", help="The person being recorded.")] = "",
    notes: Annotated[str, Option(metavar="TEXT")] = "",
    include_video: Annotated[
        bool, Option("--video", help="Also store the camera images, as OUT.mp4.")
    ] = False,
    guided_actions: Annotated[
        str | None,
        Option("--guide", metavar="ACTIONS", help="Prompt for these, such as bow,salute."),
    ] = None,
    repetitions: Annotated[int, Option(min=1, help="Repetitions of each action of --guide.")] = 3,
) -> None:
    """Record skeletons into a session."""
    if output_path.exists():
        raise FileError(output_path, "it already exists; choose another name")
    validate_output_path(output_path, suffixes=(".kgs",))

    from app.cli.interrupts import open_interruptible_source
    from capture.library.recorder import Recorder, merge_metadata
    from recognition.offline.guided_recording import Plan

    plan = None if guided_actions is None else Plan(tuple(guided_actions.split(",")), repetitions)
    with open_interruptible_source(source, options, seconds) as frames:
        info = merge_metadata(frames.info, subject, notes)
        with Recorder(output_path, info, include_video) as recorder:
            if plan:
                _record_guided_frames(frames, recorder, plan)
            else:
                for frame in frames:
                    recorder.add(frame)
    counts = f"{recorder.frame_count} frames, {recorder.occupied_frame_count} with somebody in view"
    print(f"Wrote {output_path}: {counts}.", file=sys.stderr)


def _record_guided_frames(source: Source, recorder: "Recorder", plan: "Plan") -> None:
    """Record until `plan` is complete or `source` ends, printing each new prompt."""
    from recognition.offline.guided_recording import Guide

    guide = Guide(plan, recorder)
    recorder.labels.clear()  # The guide's labels replace those of the source.
    bell = _TERMINAL_BELL if sys.stderr.isatty() else ""
    previous_prompt = None
    for frame in source:
        recorder.add(frame)
        prompt = guide.update(frame)
        if prompt.phase == "done":
            return
        if prompt != previous_prompt:
            print(f"{bell}{prompt.headline}  {prompt.detail}", file=sys.stderr)
            previous_prompt = prompt


@add_source_options
def convert_source(
    options: SourceOptions,
    source_names: Annotated[list[str], Argument(metavar="SOURCE...", help=SOURCE_HELP)],
    out: Annotated[Path, Argument(help=_OUTPUT_HELP)],
    extension: Annotated[
        str | None,
        Option("--to", metavar="EXTENSION", help="Write each SOURCE into the directory OUT."),
    ] = None,
    overwrite: OverwriteOption = False,
    seconds: SecondsOption = None,
) -> None:
    """Save recordings and their labels in another format."""
    if extension is not None:
        conversions = _plan_conversions(source_names, out, extension)
    elif len(source_names) == 1:
        conversions = [(source_names[0], out)]
    else:
        raise KinegraphError("For several sources, pass --to EXTENSION and end with a directory.")
    task = partial(_run_conversion, options, seconds, overwrite)
    run_for_each(task, conversions, select_process_count(source_names))


def _plan_conversions(
    source_names: list[str], output_directory: Path, extension: str
) -> list[tuple[str, Path]]:
    """Pair each source with a path of its own in `output_directory`, which is created."""
    suffix = f".{extension.removeprefix('.')}"
    if not suffix.replace(".", "").isalnum():
        raise KinegraphError(f"--to must be a file extension such as kgs, got {extension!r}.")
    conversions: dict[str, tuple[str, Path]] = {}
    for name in source_names:
        if not Path(name).exists():
            raise FileError(name, "it does not exist, and --to takes only files and directories")
        path = output_directory / f"{Path(name).absolute().stem}{suffix}"
        key = path.name.casefold()
        if key in conversions:
            raise FileError(path, f"both {conversions[key][0]} and {name} would be written to it")
        conversions[key] = (name, path)
    with wrap_file_errors(output_directory):
        output_directory.mkdir(exist_ok=True)
    return list(conversions.values())


def _run_conversion(
    options: SourceOptions, seconds: float | None, overwrite: bool, conversion: tuple[str, Path]
) -> None:
    from app.cli.interrupts import open_interruptible_source
    from capture.library.export import convert

    source_name, output_path = conversion
    with open_interruptible_source(source_name, options, seconds) as frames:
        for path in convert(frames, output_path, overwrite=overwrite):
            print(f"Wrote {path}", file=sys.stderr)
