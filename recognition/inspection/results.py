"""Inputs and results of graph inspection. This module does not import torch.

In every adjacency matrix, the row is the listener (the joint that receives a message) and the
column is the speaker (the joint that sends it).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from capture.errors import KinegraphError
from capture.skeleton.frame import Float32Array, Float64Array
from capture.skeleton.layouts import Layout, normalize_name
from recognition.inspection.figure_options import FigureOptions
from recognition.inspection.poses import get_neutral_pose
from recognition.inspection.statistics import (
    MeanTerm,
    Selection,
    compute_margins,
    compute_model_matrices,
    correlate_models,
)
from recognition.inspection.surgery import Edge

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

TOTAL = "total"
"""Key in `Graphs.parts` of the graph that a layer uses."""
PASSED = "passed"
"""Key in `Graphs.parts` of the absolute edge weights times the norm of the speaker's message."""


class InspectionCancelledError(Exception):
    """Raised in a running `Inspector` method when its `cancel_event` is set."""


class _Displayable:
    """A result that a notebook displays as a figure, and that converts to a table."""

    def to_dataframe(self, view: "View | None" = None) -> "DataFrame":
        """Return the table that a CSV export contains, with all statistics. Needs pandas."""
        from recognition.inspection.tables import create_dataframe

        return create_dataframe(cast("Result", self), view or View())

    def to_figure(
        self,
        view: "View | None" = None,
        options: FigureOptions | None = None,
        *,
        joint: int | None = None,
    ) -> "Figure":
        """Return the matplotlib figure that `save_graphs` would write."""
        from recognition.inspection.figure import create_figure

        return create_figure(cast("Result", self), view, options, joint=joint)

    def _repr_png_(self) -> bytes:
        from recognition.inspection.figure import render_preview

        return render_preview(cast("Result", self))


class GraphDescription(NamedTuple):
    """The texts that name graphs in titles and legends.

    Attributes:
        model: The model, or the models of a consensus.
        data: The recording or dataset.
        selection: The part of the data, such as an action or a point in time.
        size: The amount of data, such as "27 clips".
    """

    model: str = ""
    data: str = ""
    selection: str = ""
    size: str = ""

    def __sub__(self, other: "GraphDescription") -> "GraphDescription":
        def join_texts(first: str, second: str) -> str:
            return first if first == second else f"{first} minus {second}"

        return GraphDescription(
            model=join_texts(self.model, other.model),
            data=join_texts(self.data, other.data),
            selection=join_texts(self.selection, other.selection),
            size=" and ".join(filter(None, (self.size, other.size))),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Graphs(_Displayable):
    """The graphs of all layers, with a pose to draw them on.

    Attributes:
        layout: Joint layout.
        layer_names: Display name of each layer.
        subsets: Name of each adjacency subset.
        parts: `TOTAL`, its components and `PASSED`, each of shape (layers, frames or 1, subsets,
            listener, speaker).
        pose: Screen coordinates with y down, shape (frames, joints, 2).
        visibility: Shape (frames, joints).
        description: The model and the data that the graphs come from.
        channel_count: The largest number of graphs that a layer has, if it has one per channel.
        terms: For a mean or a difference of means, the clips that it was computed from.
    """

    layout: Layout
    layer_names: tuple[str, ...]
    subsets: tuple[str, ...]
    parts: dict[str, Float32Array]
    pose: Float32Array
    visibility: Float32Array
    description: GraphDescription = field(default_factory=GraphDescription)
    channel_count: int = 0
    terms: tuple[MeanTerm, ...] = ()

    def __repr__(self) -> str:
        return f"Graphs({len(self.layer_names)} layers, {self.layout.name}, {self.description})"

    @property
    def is_shared(self) -> bool:
        """Whether there are several layers and all use the same graph."""
        total = self.parts[TOTAL]
        return len(total) > 1 and bool((total == total[:1]).all())

    def average_frames(self) -> "Graphs":
        """Return the mean over the frames, with the pose of the middle frame."""
        middle = [len(self.pose) // 2]
        parts = {name: part.mean(1, keepdims=True) for name, part in self.parts.items()}
        return replace(
            self, parts=parts, pose=self.pose[middle], visibility=self.visibility[middle]
        )

    def __sub__(self, other: "Graphs") -> "Graphs":
        """Subtract the last frames, for the layers and parts that both operands have."""
        if self.layout is not other.layout:
            raise KinegraphError(
                f"Graphs on {self.layout.name} and {other.layout.name} joints cannot be compared."
            )
        layer_count = min(len(self.layer_names), len(other.layer_names))
        has_same_subsets = self.subsets == other.subsets

        def select_last_frame(part: Float32Array) -> Float32Array:
            last_frame = part[:layer_count, -1:]
            return last_frame if has_same_subsets else last_frame.sum(2, keepdims=True)

        differences = {
            name: select_last_frame(part) - select_last_frame(other.parts[name])
            for name, part in self.parts.items()
            if name in other.parts
        }
        negated_terms = tuple(replace(term, sign=-term.sign) for term in other.terms)
        return Graphs(
            layout=self.layout,
            layer_names=self.layer_names[:layer_count],
            subsets=self.subsets if has_same_subsets else ("all",),
            parts=differences,
            pose=self.pose[-1:],
            visibility=self.visibility[-1:],
            description=self.description - other.description,
            channel_count=max(self.channel_count, other.channel_count),
            terms=self.terms + negated_terms if self.terms and other.terms else (),
        )


@dataclass(frozen=True)
class View:
    """A selection of one part of `Graphs`, with filters on its edges.

    Attributes:
        part: A key of `Graphs.parts`.
        subset: One of `Graphs.subsets`, or None for their sum.
        top: Number of edges to draw on the body.
        threshold: Edges below this fraction of their layer's largest magnitude become 0.
        bones: If False, bones and self-loops become 0.
        hide_noise: If True, the edges of a mean whose confidence interval includes 0 become 0.
        live_pose: If True, graphs are drawn on the recorded pose instead of a neutral one.
        layers: Indices of the layers that figures and files contain, or None for all.
    """

    part: str = TOTAL
    subset: str | None = None
    top: int = 8
    threshold: float = 0.0
    bones: bool = True
    hide_noise: bool = False
    live_pose: bool = False
    layers: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.top < 0:
            raise KinegraphError(f"top must be 0 or more, got {self.top}.")
        if not 0 <= self.threshold <= 1:
            raise KinegraphError(f"threshold must be from 0 to 1, got {self.threshold}.")

    def compute_frame_matrices(self, graphs: Graphs) -> Float32Array:
        """Apply the view to all frames, giving (layers, frames or 1, listener, speaker)."""
        part_name, subset_index, _ = self._create_selection(graphs)
        part = graphs.parts[part_name]
        weights: Float32Array = part.sum(2) if subset_index is None else part[:, :, subset_index]
        weights = weights * self._create_edge_mask(graphs.layout)
        if self.hide_noise:
            margins = self.compute_margins(graphs)
            if margins is None:
                raise KinegraphError("Hiding noise needs a mean of at least 2 clips.")
            weights = weights * (np.abs(weights) > margins[:, None])
        magnitudes = np.abs(weights)
        min_magnitudes = self.threshold * magnitudes.max((2, 3), keepdims=True)
        return np.asarray(weights * (magnitudes >= min_magnitudes))

    def matrices(self, graphs: Graphs) -> Float32Array:
        """Apply the view to the last frame, giving (layers, listener, speaker)."""
        return self.compute_frame_matrices(graphs)[:, -1]

    def compute_margins(self, graphs: Graphs) -> Float32Array | None:
        """Return the half-width of each edge's 95% interval, (layers, listener, speaker).

        The result is None unless `graphs` is a mean of several clips, or a difference of those.
        """
        return compute_margins(graphs.terms, self._create_selection(graphs))

    def compute_agreement(self, graphs: Graphs) -> Float64Array | None:
        """Return each layer's mean correlation between the models of a consensus, or else None.

        `threshold` and `hide_noise` are ignored, because they select edges by their consensus.
        """
        matrices = compute_model_matrices(graphs.terms, self._create_selection(graphs))
        if matrices is None:
            return None
        return correlate_models(matrices[..., self._create_edge_mask(graphs.layout)])

    def select_layers(self, graphs: Graphs) -> tuple[int, ...]:
        """Return the validated indices of the selected layers."""
        layer_count = len(graphs.layer_names)
        if not layer_count:
            raise KinegraphError("This network has no graph.")
        for layer in self.layers or ():
            if not 0 <= layer < layer_count:
                raise KinegraphError(f"There is no layer {layer + 1}; choose 1 to {layer_count}.")
        return tuple(dict.fromkeys(self.layers or range(layer_count)))

    def apply_pose(self, graphs: Graphs) -> Graphs:
        """Return `graphs` with the single pose that this view draws them on."""
        pose = graphs.pose[-1] if self.live_pose else get_neutral_pose(graphs.layout)
        return replace(graphs, pose=pose[None], visibility=graphs.visibility[-1:])

    def _create_selection(self, graphs: Graphs) -> Selection:
        part_names = list(graphs.parts)
        part_name = part_names[find_name_index(self.part, part_names, "part")]
        subset_index = None
        if self.subset is not None:
            subset_index = find_name_index(self.subset, graphs.subsets, "subset")
        # The only subset of a difference may be the sum of its terms' subsets.
        has_subsets = len(graphs.subsets) > 1
        return Selection(part_name, subset_index if has_subsets else None, len(graphs.layer_names))

    def _create_edge_mask(self, layout: Layout) -> NDArray[np.bool_]:
        identity = np.eye(len(layout), dtype=bool)
        parent_edges = identity[list(layout.parents)]
        return ~(parent_edges | parent_edges.T | identity) | self.bones


@dataclass(frozen=True, eq=False)
class Comparison(_Displayable):
    """Two sets of graphs on the same joints, which are shown beside their `difference`."""

    first: Graphs
    second: Graphs

    @cached_property
    def difference(self) -> Graphs:
        """`first` minus `second`."""
        return self.first - self.second


def find_name_index(name: str, names: Sequence[str], kind: str) -> int:
    """Return the index of `name` in `names`, compared after `normalize_name`.

    Raises:
        KinegraphError: If nothing matches. `kind`, such as "joint", is used in the message.
    """
    try:
        return list(map(normalize_name, names)).index(normalize_name(name))
    except ValueError:
        raise KinegraphError(f"There is no {kind} {name!r}; choose {', '.join(names)}.") from None


def find_strongest_edges(
    graph: Float32Array, visibility: Float32Array, count: int
) -> list[tuple[int, int, float]]:
    """Find the non-zero edges of largest magnitude between two different visible joints.

    Args:
        graph: Shape (listener, speaker).
        visibility: Shape (joints,).
        count: Maximum number of edges.

    Returns:
        (listener, speaker, weight) of each edge, in descending magnitude.
    """
    weights = graph * np.outer(visibility > 0, visibility > 0)
    np.fill_diagonal(weights, 0)
    flat_indices = np.argsort(-np.abs(weights), None)[:count].tolist()
    return [
        (index // len(graph), index % len(graph), weight)
        for index in flat_indices
        if (weight := weights.item(index))
    ]


@dataclass(frozen=True, eq=False)
class Inspection:
    """The result of one forward pass on a person's latest movement.

    Attributes:
        graphs: The graphs that the layers used, with the ablation applied.
        times: Seconds of the window's frames.
        intact: Probability of each trained action without the ablation, in descending order.
        scores: The probabilities with the ablation, in the order of `intact`.
        action: Probability that the movement is any of those actions.
        effects: First-order decrease of the top action's log-odds if an edge is cut, shape
            (layers, listener, speaker).
        attention: Weight of each frame, if the network has temporal attention.
        inputs: The network's input window and the ages of its frames, without the ablation.
    """

    graphs: Graphs
    times: Float64Array
    intact: dict[str, float]
    scores: dict[str, float]
    action: float
    effects: Float32Array
    attention: Float32Array | None
    inputs: tuple[Float32Array, Float32Array] = field(repr=False)

    def ranked(self, count: int) -> list[tuple[Edge, float]]:
        """Return up to `count` edges with the largest positive effects, with those effects."""
        flat_indices = np.argsort(-self.effects, None)[:count]
        indices = np.transpose(np.unravel_index(flat_indices, self.effects.shape)).tolist()
        edges = [(Edge(*index), self.effects.item(*index)) for index in indices]
        return [(edge, effect) for edge, effect in edges if effect > 0]


@dataclass(frozen=True, eq=False)
class DeletionCurve(_Displayable):
    """The probability of the top action as more and more edges are cut, in three orders.

    Attributes:
        label: The action.
        description: The model and the data.
        edge_count: The number of edges with a non-zero weight, in all layers.
        cut_counts: The number of edges cut at each step, shape (steps,).
        by_effect: The probability if the edges with the largest effect are cut, shape (steps,).
        by_weight: The probability if the heaviest edges are cut, shape (steps,).
        random: The probability for each of several random orders, shape (orders, steps).
    """

    label: str
    description: GraphDescription
    edge_count: int
    cut_counts: tuple[int, ...]
    by_effect: Float64Array
    by_weight: Float64Array
    random: Float64Array

    @property
    def cut_percentages(self) -> Float64Array:
        """`cut_counts` as percentages of `edge_count`."""
        return np.array(self.cut_counts, np.float64) * (100 / self.edge_count)

    @property
    def series(self) -> dict[str, Float64Array]:
        """The three curves by legend text."""
        return {
            "Largest effect first": self.by_effect,
            "Largest weight first": self.by_weight,
            f"Random (mean of {len(self.random)})": self.random.mean(0),
        }


Result = Graphs | Comparison | DeletionCurve
"""Anything that can be exported as a figure or a table."""
