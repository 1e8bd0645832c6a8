"""The `recognize` command."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from app.cli.options import (
    SOURCE_HELP,
    USER_ERROR_STATUS,
    ModelOption,
    OscAddressOption,
    OscSkeletonsOption,
    OverwriteOption,
    SecondsOption,
    SensitivityOption,
    add_source_options,
    parse_name_list,
)
from app.cli.output_paths import reject_sources_as_outputs
from app.cli.parallel import map_in_order, run_for_each, select_process_count, try_task
from capture.address import redact_address
from capture.errors import KinegraphError
from capture.source import Source, SourceOptions

if TYPE_CHECKING:
    from app.outputs.base import Output
    from app.outputs.events_csv import CsvOutput, SourceResults
    from capture.skeleton.frame import Frame
    from recognition.events import Update
    from recognition.model import Model
    from recognition.streaming.recognizer import Recognizer
    from recognition.streaming.spotting import Spotting


@add_source_options
def recognize_sources(
    options: SourceOptions,
    source_names: Annotated[list[str], Argument(metavar="SOURCE...", help=SOURCE_HELP)],
    model_path: ModelOption = None,
    clip: Annotated[bool, Option("--clip", help="Give each file one best label.")] = False,
    sensitivity: SensitivityOption = 0.5,
    actions: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Report only these, such as wave,clap.")
    ] = None,
    seconds: SecondsOption = None,
    person_id: Annotated[
        int | None, Option("--person", metavar="ID", help="Only this person.")
    ] = None,
    zone_radius: Annotated[
        float | None,
        Option("--zone", metavar="METRES", help="Only people within this radius of the first."),
    ] = None,
    csv_path: Annotated[
        Path | None,
        Option("--csv", metavar="FILE", help="Also write the events, and a summary beside them."),
    ] = None,
    video_path: Annotated[
        Path | None, Option("--video", metavar="FILE", help="Write an annotated .mp4.")
    ] = None,
    video_layout: Annotated[
        Literal["stage", "challenge", "how_it_works"],
        Option(metavar="NAME", help="The video's layout: stage, challenge or how_it_works."),
    ] = "stage",
    mirror_view: Annotated[bool, Option("--mirror-view", help="Flip the video.")] = False,
    skeleton_only: Annotated[
        bool, Option("--skeleton-only", help="Omit the camera image from the video.")
    ] = False,
    osc_address: OscAddressOption = None,
    osc_skeletons: OscSkeletonsOption = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Print each action as a line of JSON, as soon as it ends."""
    if video_path and (clip or len(source_names) > 1):
        raise KinegraphError("--video takes one source, and no --clip.")
    reject_sources_as_outputs(source_names, filter(None, (csv_path, video_path)))

    from app.outputs.events_csv import CsvOutput
    from app.outputs.osc import OscOutput

    sends_osc = bool(osc_address) or osc_skeletons
    job = _RecognitionJob(
        options=options,
        model_path=model_path,
        sensitivity=sensitivity,
        actions=actions,
        clip=clip,
        seconds=seconds,
        person_id=person_id,
        zone_radius=zone_radius,
        attaches_video=video_path is not None,
        is_paced=sends_osc,
    )
    _ = job.spotting  # Validates the model and `actions` before any output is created.
    with ExitStack() as stack:
        outputs: list[Output] = []
        csv_output = None
        if csv_path:
            csv_output = stack.enter_context(CsvOutput(csv_path, overwrite=overwrite))
            outputs.append(csv_output)
        if video_path:
            from app.outputs.video import VideoOutput

            video_output = VideoOutput(
                video_path,
                job.model,
                mirror=mirror_view,
                skeleton_only=skeleton_only,
                stage_layout=video_layout,
                overwrite=overwrite,
            )
            outputs.append(stack.enter_context(video_output))
        if sends_osc:
            outputs.append(stack.enter_context(OscOutput(osc_address, skeletons=osc_skeletons)))
        process_count = job.select_process_count(source_names)
        if process_count == 1:
            run_for_each(partial(job.recognize_source, outputs), source_names, process_count)
        else:
            _recognize_in_parallel(job, source_names, process_count, csv_output)


@dataclass(frozen=True)
class _RecognitionJob:
    """The settings that apply to every source. The model and recognizer are created on demand."""

    options: SourceOptions
    model_path: Path | None
    sensitivity: float
    actions: list[str] | None
    clip: bool
    seconds: float | None
    person_id: int | None
    zone_radius: float | None
    attaches_video: bool
    is_paced: bool

    @cached_property
    def model(self) -> "Model":
        from recognition.model import open_model

        return open_model(self.model_path)

    @cached_property
    def spotting(self) -> "Spotting":
        from recognition.streaming.spotting import Spotting

        spotting = Spotting(self.sensitivity, parse_name_list(self.actions, self.model.labels))
        spotting.compute_active_mask(self.model.labels)  # Raises for an unknown action.
        return spotting

    @cached_property
    def recognizer(self) -> "Recognizer":
        from recognition.streaming.recognizer import Recognizer

        return Recognizer(self.model, device=self.options.device, spotting=self.spotting)

    def select_process_count(self, source_names: Sequence[str]) -> int:
        """Return 1 if the sources need one clock, one set of totals or the GPU."""
        if self.is_paced or self.options.follow or len(set(source_names)) < len(source_names):
            return 1
        process_count = select_process_count(source_names)
        # Creating the recognizer also exports the network once for all processes.
        if process_count > 1 and not self.clip and self.recognizer.device != "cpu":
            return 1
        return process_count

    def recognize_source(self, outputs: "Sequence[Output]", name: str) -> None:
        """Print the events of the source `name`, and pass its updates to `outputs`."""
        from app.cli.interrupts import open_interruptible_source
        from capture.sources.wrappers import FramingMonitor, Paced

        with open_interruptible_source(name, self.options, self.seconds) as raw_source:
            session_path = Path(name) if self.attaches_video else None
            source = _wrap_source(raw_source, session_path, self.person_id, self.zone_radius)
            source = FramingMonitor(source, partial(_print_hint, redact_address(name)))
            if self.clip:
                updates = _classify_clip(source, self.model, self.spotting)
            else:
                updates = self.recognizer.updates(Paced(source) if self.is_paced else source)
            _publish_updates(redact_address(name), updates, outputs)

    def collect_results(self, name: str) -> "tuple[bool, SourceResults]":
        """Recognize the source `name`, and return whether that succeeded, with its results."""
        from app.outputs.events_csv import SourceResults

        results = SourceResults()
        return try_task(partial(self.recognize_source, [results]), name), results


def _recognize_in_parallel(
    job: _RecognitionJob, names: Sequence[str], process_count: int, csv_output: "CsvOutput | None"
) -> None:
    task = replace(job).collect_results  # The copy has no model or recognizer to pickle.
    has_failed = False
    with closing(map_in_order(task, names, process_count)) as outcomes:
        for has_succeeded, results in outcomes:
            has_failed |= not has_succeeded
            if csv_output:
                csv_output.add_results(results)
    if has_failed:
        raise Exit(USER_ERROR_STATUS)


def _wrap_source(
    source: Source, session_path: Path | None, person_id: int | None, zone_radius: float | None
) -> Source:
    """Attach the video stored with `session_path`, and apply the person filter, where requested."""
    from capture.sources.wrappers import Spotlit, attach_video

    if session_path:
        source = attach_video(source, session_path)
    if person_id is not None or zone_radius is not None:
        source = Spotlit(source, person_id, zone_radius)
    return source


def _print_hint(source_name: str, hint: str) -> None:
    print(f"{source_name}: {hint}", file=sys.stderr)


def _classify_clip(
    source: Source, model: "Model", spotting: "Spotting"
) -> "Iterable[tuple[Frame, Update]]":
    """Classify all of `source` as one clip, and return its event as a single update.

    This always runs on the CPU, which finishes a clip sooner than a GPU initializes.
    """
    from capture.skeleton.frame import Frame
    from recognition.events import Update
    from recognition.offline.classification import classify

    event = classify(source, model, spotting)
    last_frame = Frame(event.end, (), source.info.layout, source.info.depth)
    return [(last_frame, Update(event.end, (), (event,)))]


def _publish_updates(
    source_name: str, updates: "Iterable[tuple[Frame, Update]]", outputs: "Sequence[Output]"
) -> None:
    """Pass each update to `outputs`, and print its events as JSON lines."""
    for output in outputs:
        output.source = source_name
    for frame, update in updates:
        for output in outputs:
            output.add(frame, update)
        for event in update.events:
            print(json.dumps(event.to_record(source_name)), flush=True)
