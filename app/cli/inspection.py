"""The `graph` command."""

import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from app.cli.options import (
    ModelOption,
    OverwriteOption,
    add_source_options,
    parse_name_list,
    validate_model_option,
)
from capture.errors import KinegraphError
from capture.files import validate_output_path
from capture.source import SourceOptions
from recognition.inspection.figure_options import FIGURE_STYLES, FigureOptions

if TYPE_CHECKING:
    from capture.skeleton.layouts import Layout
    from recognition.inspection.mean_graphs import ClipGraphs
    from recognition.inspection.results import Comparison, Graphs, Inspection, Result, View
    from recognition.inspection.surgery import Edge, Surgery
    from recognition.model import Model

_REPORTED_EDGE_COUNT = 10
_REPORT_DECIMALS = 4

_TIME_PANEL = "One point in time"
_MEAN_PANEL = "Means and comparisons"
_VIEW_PANEL = "Edges"
_OUTPUT_PANEL = "Figures and tables"


def _create_option(panel: str, name: str, metavar: str | None, text: str, **settings: Any) -> Any:
    return Option(name, metavar=metavar, help=text, rich_help_panel=panel, **settings)


@dataclass(frozen=True)
class _ClipSelection:
    """The flags that select and compare clips."""

    action: str | None
    second_action: str | None
    compares_other_actions: bool
    subjects: tuple[str, ...] | None
    second_subjects: tuple[str, ...] | None

    def __post_init__(self) -> None:
        if self.compares_actions and not self.action:
            raise KinegraphError("--minus and --minus-others need --action.")
        if self.second_subjects and not self.subjects:
            raise KinegraphError("--minus-subjects needs --subjects.")
        if (
            sum(map(bool, (self.second_action, self.compares_other_actions, self.second_subjects)))
            > 1
        ):
            raise KinegraphError("Pass only one of --minus, --minus-others and --minus-subjects.")

    @property
    def compares_actions(self) -> bool:
        return bool(self.second_action) or self.compares_other_actions

    def average_clips(self, clips: "ClipGraphs") -> "Graphs | Comparison":
        if self.action and self.compares_actions:
            return clips.compare_actions(self.action, self.second_action, self.subjects)
        if self.subjects and self.second_subjects:
            return clips.compare_subjects(self.subjects, self.second_subjects, self.action)
        return clips.compute_mean(self.action, self.subjects)


@add_source_options
def export_graphs(
    options: SourceOptions,
    source: Annotated[str, Argument(help="A recording, or for a mean also a directory of them.")],
    output_path: Annotated[
        Path, Option("--out", metavar="FILE", help="A .pdf, .svg, .png, .csv or .npz file.")
    ],
    model_path: ModelOption = None,
    time: Annotated[
        float | None,
        _create_option(
            _TIME_PANEL, "--at", "SECONDS", "One point in time. Also prints its prediction."
        ),
    ] = None,
    person_id: Annotated[
        int | None,
        _create_option(_TIME_PANEL, "--person", "ID", "Default: the person who moves most."),
    ] = None,
    cut_edges: Annotated[
        list[str] | None,
        _create_option(_TIME_PANEL, "--cut", "EDGES", "Each is LAYER:TARGET:SOURCE."),
    ] = None,
    muted_joints: Annotated[
        list[str] | None,
        _create_option(_TIME_PANEL, "--mute", "JOINTS", "Hide them and cut their edges."),
    ] = None,
    deletion_curve: Annotated[
        bool,
        _create_option(
            _TIME_PANEL, "--deletion-curve", None, "Save the score as ranked edges are cut."
        ),
    ] = False,
    action: Annotated[
        str | None, _create_option(_MEAN_PANEL, "--action", "NAME", "This action's mean.")
    ] = None,
    second_action: Annotated[
        str | None, _create_option(_MEAN_PANEL, "--minus", "NAME", "Compare with this action.")
    ] = None,
    compares_other_actions: Annotated[
        bool, _create_option(_MEAN_PANEL, "--minus-others", None, "Compare with all other actions.")
    ] = False,
    subjects: Annotated[
        list[str] | None,
        _create_option(_MEAN_PANEL, "--subjects", "NAMES", "Only these subjects' clips."),
    ] = None,
    second_subjects: Annotated[
        list[str] | None,
        _create_option(_MEAN_PANEL, "--minus-subjects", "NAMES", "Compare with these subjects."),
    ] = None,
    second_model_path: Annotated[
        Path | None,
        _create_option(
            _MEAN_PANEL,
            "--minus-model",
            "FILE",
            "Compare with this model.",
            callback=validate_model_option,
        ),
    ] = None,
    seed_paths: Annotated[
        list[Path] | None,
        _create_option(
            _MEAN_PANEL,
            "--consensus",
            "FILE",
            "Another seed of the model; repeatable. Prints the agreement.",
        ),
    ] = None,
    hide_noise: Annotated[
        bool,
        _create_option(
            _MEAN_PANEL, "--hide-noise", None, "Hide edges whose 95% interval includes 0."
        ),
    ] = False,
    layers: Annotated[
        list[str] | None,
        _create_option(_VIEW_PANEL, "--layers", "NUMBERS", "Such as 3,5,7. Default: all."),
    ] = None,
    part: Annotated[
        str,
        _create_option(
            _VIEW_PANEL, "--part", "NAME", "total, physical, learned, per-sample or passed."
        ),
    ] = "total",
    subset: Annotated[
        str | None, _create_option(_VIEW_PANEL, "--subset", "NAME", "Default: their sum.")
    ] = None,
    channel_number: Annotated[
        int | None,
        _create_option(
            _VIEW_PANEL, "--channel", "NUMBER", "Of CTR-GCN. Default: their mean.", min=1
        ),
    ] = None,
    top: Annotated[
        int, _create_option(_VIEW_PANEL, "--top", "COUNT", "Edges drawn on each skeleton.", min=0)
    ] = 8,
    threshold: Annotated[
        float,
        _create_option(
            _VIEW_PANEL,
            "--threshold",
            "FRACTION",
            "Hide edges under this part of the largest.",
            min=0,
            max=1,
        ),
    ] = 0,
    no_bones: Annotated[
        bool, _create_option(_VIEW_PANEL, "--no-bones", None, "Only edges that are not bones.")
    ] = False,
    joint: Annotated[
        str | None,
        _create_option(_OUTPUT_PANEL, "--joint", "NAME", "Draw this joint's edges as circles."),
    ] = None,
    live_pose: Annotated[
        bool, _create_option(_OUTPUT_PANEL, "--live-pose", None, "Draw on the recorded pose.")
    ] = False,
    width_mm: Annotated[
        float, _create_option(_OUTPUT_PANEL, "--width", "MM", "The printed width.")
    ] = FigureOptions.width_mm,
    style: Annotated[
        str, _create_option(_OUTPUT_PANEL, "--style", "NAME", f"{', '.join(FIGURE_STYLES)}.")
    ] = FigureOptions.style,
    title: Annotated[
        str | None,
        _create_option(_OUTPUT_PANEL, "--title", "TEXT", "Replace the title; empty for none."),
    ] = None,
    statistics: Annotated[
        bool,
        _create_option(
            _OUTPUT_PANEL, "--statistics", None, "Add A, B and the interval to a table."
        ),
    ] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Save each layer's learned graph: by default its mean over the recording."""
    from app.outputs.graph_export import SUFFIXES, save_graphs

    validate_output_path(output_path, overwrite, SUFFIXES)
    figure_options = FigureOptions(width_mm, style, title)
    selection = _ClipSelection(
        action,
        second_action,
        compares_other_actions,
        parse_name_list(subjects),
        parse_name_list(second_subjects),
    )
    if time is None and (cut_edges or muted_joints or deletion_curve or person_id is not None):
        raise KinegraphError(
            "--cut, --mute, --person and --deletion-curve apply to one point in time; pass --at."
        )
    if time is not None and (action or subjects or seed_paths or hide_noise):
        raise KinegraphError(
            "--action, --subjects, --consensus and --hide-noise apply to a mean; omit --at."
        )
    if deletion_curve and (cut_edges or muted_joints or second_model_path):
        raise KinegraphError("--deletion-curve does not go with --cut, --mute or --minus-model.")
    for path in seed_paths or ():
        validate_model_option(path)

    from capture.sources.factory import open_source
    from recognition.inspection.inspector import Inspector
    from recognition.inspection.mean_graphs import collect_graphs
    from recognition.inspection.results import Comparison, View, find_name_index
    from recognition.model import load_model

    view = View(
        part, subset, top, threshold, not no_bones, hide_noise, live_pose, _parse_layers(layers)
    )
    model = load_model(model_path)
    joint_index = None if joint is None else find_name_index(joint, model.layout.joints, "joint")
    channel = None if channel_number is None else channel_number - 1

    def compute_result(*models: "Model") -> "Result":
        if time is None:
            clips = collect_graphs(
                source,
                *models,
                options=options,
                channel=channel,
                by_action=bool(action or subjects),
                labeling_model=model,
            )
            return selection.average_clips(clips)
        inspector = Inspector(models[0], channel)
        with open_source(source, options) as recording:
            surgery = _parse_surgery(models[0].layout, cut_edges, muted_joints)
            inspection = inspector.at(recording, time, surgery, person_id)
        print(json.dumps(_serialize_inspection(inspection)))
        return inspector.compute_deletion_curve(inspection) if deletion_curve else inspection.graphs

    result = compute_result(model, *map(load_model, seed_paths or ()))
    agreement = _serialize_agreement(_get_graphs(result), view) if seed_paths else None
    if second_model_path:
        second_result = compute_result(load_model(second_model_path))
        result = Comparison(_get_graphs(result), _get_graphs(second_result))
    save_graphs(
        result,
        output_path,
        view,
        joint=joint_index,
        figure=figure_options,
        statistics=statistics,
        overwrite=overwrite,
    )
    if agreement:
        print(json.dumps({"agreement": agreement}))
    print(f"Wrote {output_path}.", file=sys.stderr)


def _get_graphs(result: "Result") -> "Graphs":
    """Return the graphs, or the difference of a comparison."""
    from recognition.inspection.results import Comparison, DeletionCurve

    assert not isinstance(result, DeletionCurve)
    return result.difference if isinstance(result, Comparison) else result


def _parse_layers(values: list[str] | None) -> tuple[int, ...] | None:
    """Convert layer numbers, which count from 1, to indices."""
    numbers = parse_name_list(values)
    if numbers is None:
        return None
    if not all(map(str.isdecimal, numbers)):
        raise KinegraphError(f"--layers takes numbers such as 3,5,7, got {','.join(numbers)!r}.")
    return tuple(int(number) - 1 for number in numbers)


def _serialize_agreement(graphs: "Graphs", view: "View") -> dict[str, float | None]:
    """Return the correlation by layer name. It is None where a graph is constant."""
    correlations = view.compute_agreement(graphs)
    assert correlations is not None
    return {
        name: None if math.isnan(correlation) else round(correlation, _REPORT_DECIMALS)
        for name, correlation in zip(graphs.layer_names, correlations.tolist(), strict=True)
    }


def _parse_surgery(
    layout: "Layout", cut_edges: list[str] | None, muted_joints: list[str] | None
) -> "Surgery":
    from recognition.inspection.results import find_name_index
    from recognition.inspection.surgery import Surgery

    edges = frozenset(_parse_edge(text, layout) for text in parse_name_list(cut_edges) or ())
    joint_indices = frozenset(
        find_name_index(name, layout.joints, "joint")
        for name in parse_name_list(muted_joints) or ()
    )
    return Surgery(edges, joint_indices)


def _parse_edge(text: str, layout: "Layout") -> "Edge":
    """Parse `LAYER:LISTENER:SPEAKER`, in which layers are numbered from 1."""
    from recognition.inspection.results import find_name_index
    from recognition.inspection.surgery import Edge

    layer_number, *joint_names = text.split(":")
    if not layer_number.isdecimal() or int(layer_number) == 0 or len(joint_names) != 2:
        raise KinegraphError(f"{text!r} is not an edge, such as 1:Head:RWrist.")
    listener, speaker = (find_name_index(name, layout.joints, "joint") for name in joint_names)
    return Edge(int(layer_number) - 1, listener, speaker)


def _serialize_inspection(inspection: "Inspection") -> dict[str, object]:
    joint_names = inspection.graphs.layout.joints
    top_label = next(iter(inspection.intact))
    edge_effects = {}
    for edge, effect in inspection.ranked(_REPORTED_EDGE_COUNT):
        key = f"{edge.layer + 1}:{joint_names[edge.listener]}:{joint_names[edge.speaker]}"
        edge_effects[key] = round(effect, _REPORT_DECIMALS)
    return {
        "label": top_label,
        "intact": round(inspection.intact[top_label], _REPORT_DECIMALS),
        "score": round(inspection.scores[top_label], _REPORT_DECIMALS),
        "edges": edge_effects,
    }
