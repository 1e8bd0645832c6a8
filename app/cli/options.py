"""Options that several commands share, and error reporting."""

import functools
import inspect
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from app.cli.consent import offer_weights_download
from capture.skeleton.coordinates import UP_AXES
from capture.source import POSE_ESTIMATORS, TIME_UNITS, SourceOptions
from recognition.networks.registry import ARCHITECTURES

logger = logging.getLogger(__name__)

USER_ERROR_STATUS = 2
"""Exit status for an error that the user can correct."""

SOURCE_HELP = (
    "demo, kinect, webcam, webcam:N, an rtsp:// or http:// camera, a video, a skeleton file, "
    "or a directory of images or of OpenPose JSON."
)


def validate_model_option(path: Path | None) -> Path | None:
    """Return `path` after validating its header, before the command's slow import of torch."""
    if path is not None:
        from recognition.model_header import read_model_header

        read_model_header(path)
    return path


ModelOption = Annotated[
    Path | None,
    Option(
        "--model",
        metavar="FILE",
        help="A model file, shipped (the default) or shipped-kinect.",
        callback=validate_model_option,
    ),
]
ProtocolOption = Annotated[
    str | None,
    Option(
        metavar="NAME", help="How to split DATA. Default: cross-subject for a public set, else all."
    ),
]
SensitivityOption = Annotated[
    float, Option(min=0, max=1, help="Higher misses fewer actions, lower raises fewer false ones.")
]
ArchitectureOption = Annotated[
    str, Option("--arch", metavar="NAME", help=f"The network: {', '.join(ARCHITECTURES)}.")
]
SwitchesOption = Annotated[
    list[str] | None,
    Option("--switch", metavar="NAMES", help="Changes to the network, such as no-bone."),
]
ValidationOption = Annotated[
    list[str] | None,
    Option("--validation", metavar="SUBJECTS", help="Subjects to hold out, such as 3,7."),
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
OscAddressOption = Annotated[
    str | None,
    Option("--osc", metavar="[HOST:]PORT", help="Send events as OSC, by default to this computer."),
]
OscSkeletonsOption = Annotated[bool, Option("--osc-skeletons", help="Send the joints as OSC too.")]
SecondsOption = Annotated[
    float | None, Option(min=0, help="Stop after this long. A live source also stops on Ctrl+C.")
]


def _create_override_option(metavar: str, help_text: str) -> Any:
    """Create the annotation of an option that replaces a value inferred from a skeleton file."""
    panel = "Skeleton files (inferred by default)"
    return Annotated[str | None, Option(metavar=metavar, help=help_text, rich_help_panel=panel)]


# Keyed by the fields of `SourceOptions`.
_SOURCE_OPTION_ANNOTATIONS = {
    "fps": Annotated[float | None, Option(help="The frame rate, if the files do not give it.")],
    "layout": Annotated[
        str | None, Option(metavar="NAME", help="The joint layout, if the files are ambiguous.")
    ],
    "mirrored": Annotated[bool, Option("--mirrored", help="The input is a mirror image.")],
    "pose": Annotated[
        str, Option(metavar="NAME", help=f"For a video or webcam: {', '.join(POSE_ESTIMATORS)}.")
    ],
    "weights": Annotated[
        Path | None,
        Option(metavar="PATH", help="OpenPose's weights, or a directory with BlazePose's."),
    ],
    "every_frame": Annotated[
        bool, Option("--every-frame", help="Run BlazePose on every frame of a video; slower.")
    ],
    "follow": Annotated[bool, Option("--follow", help="Wait for OpenPose to write more frames.")],
    "device": Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or mps.")],
    "up": _create_override_option("AXIS", f"The axis that points up: {', '.join(UP_AXES)}."),
    "handedness": _create_override_option("SIDE", "The handedness of the axes: right or left."),
    "units": _create_override_option("UNIT", "The length unit: m, cm or mm."),
    "aspect_ratio": _create_override_option("W:H", "The image's shape, for fractions of it."),
    "image_size": _create_override_option("WxH", "The image's size, for pixel coordinates."),
    "time_unit": _create_override_option("UNIT", f"The time unit: {', '.join(TIME_UNITS)}."),
}


def add_source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `options` of `command` with one flag per `SourceOptions` field."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        fields = {name: arguments.pop(name) for name in _SOURCE_OPTION_ANNOTATIONS}
        options = SourceOptions(**fields)
        offer_weights_download(options)
        command(options=options, **arguments)

    defaults = SourceOptions()
    parameters = [
        parameter
        for parameter in inspect.signature(command).parameters.values()
        if parameter.name != "options"
    ]
    parameters += [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=getattr(defaults, name),
            annotation=annotation,
        )
        for name, annotation in _SOURCE_OPTION_ANNOTATIONS.items()
    ]
    # Typer builds the options from the signature and the annotations.
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def parse_name_list(
    values: list[str] | None, known_labels: tuple[str, ...] = ()
) -> tuple[str, ...] | None:
    """Flatten a repeated or comma-separated option.

    Args:
        values: One string per occurrence of the option, or None if it is absent.
        known_labels: Names that are neither split nor stripped, since a label may contain a comma.

    Returns:
        The names in order, or None if `values` is None.
    """
    if values is None:
        return None
    names = (
        name
        for value in values
        for name in ([value] if value in known_labels else value.split(","))
    )
    return tuple(name if name in known_labels else name.strip() for name in names)


def print_error(error: object) -> None:
    """Print an exception or message to standard error, and copy it to the debug log."""
    logger.debug("Reported error: %s", error)
    print(f"kinegraph: {error}", file=sys.stderr)
