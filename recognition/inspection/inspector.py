"""Running a network without the streaming cache, to trace and ablate its graphs."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath

import numpy as np
import torch
from torch import Tensor

from capture.errors import KinegraphError
from capture.skeleton.frame import Float32Array, Float64Array, Frame
from capture.skeleton.layouts import Layout
from capture.skeleton.segment import Segment
from capture.skeleton.transforms import compute_facing_angle, create_yaw_rotation
from capture.source import Source, SourceInfo
from recognition.inspection.results import (
    PASSED,
    TOTAL,
    DeletionCurve,
    GraphDescription,
    Graphs,
    Inspection,
    InspectionCancelledError,
)
from recognition.inspection.surgery import Surgery
from recognition.model import Model, load_model
from recognition.network_input import extract_windows, get_window_seconds
from recognition.networks.hooks import ForwardTrace, LayerTrace, trace_forward
from recognition.preprocessing.normalization import DEPTH, MOTION, POSITION, VISIBILITY
from recognition.preprocessing.windows import WINDOW_SECONDS, IndexArray
from recognition.tracks import Track, build_tracks, find_actor_track

_FILTER_WARMUP_SECONDS = 1.0
_CHANNEL_GRAPH_NDIM = 6  # (windows, frames, subsets, channels, listener, speaker).
_CUT_FRACTIONS = (0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
_RANDOM_ORDER_COUNT = 5

LOOKBACK_SECONDS = float(WINDOW_SECONDS[-1]) + _FILTER_WARMUP_SECONDS
"""Duration of the history that an inspection needs."""


class Inspector:
    """Traces a private CPU copy of a model's network. It is not thread-safe.

    Attributes:
        channel: Where a layer has one graph per channel, the index of the one to report. None
            reports their mean. Cuts apply to all channels.
        cancel_event: Another thread may set it to stop the running method at the next layer.
    """

    def __init__(self, model: Model | None = None, channel: int | None = None) -> None:
        self.model = (model or load_model()).copy_to_device(torch.device("cpu"))
        self.channel = channel
        self.cancel_event = threading.Event()
        self._network = self.model.network.requires_grad_(False)

    def at(
        self,
        source: Source,
        seconds: float,
        surgery: Surgery | None = None,
        person: int | None = None,
    ) -> Inspection:
        """Inspect a recording at one point in time.

        Args:
            source: The recording.
            seconds: The time to inspect.
            surgery: Edges and joints to remove.
            person: A person id. The default is the person with the most motion.
        """
        name = source.info.name
        start, end = source.info.span or (0, np.inf)
        if not start <= seconds <= end:
            raise KinegraphError(
                f"{name} runs from {start:.1f} to {end:.1f} s, which excludes {seconds:g} s."
            )
        frames = takewhile(
            lambda frame: frame.time <= seconds, source.frames(seconds - LOOKBACK_SECONDS)
        )
        track = self.find_track(frames, source.info, person)
        if track is None:
            missing = "nobody" if person is None else f"no person {person}"
            raise KinegraphError(f"{name} shows {missing} at {seconds:g} s.")
        return self.inspect_track(track, surgery, name)

    def find_track(
        self, frames: Iterable[Frame], info: SourceInfo, person_id: int | None
    ) -> Track | None:
        """Find the track of `person_id`, or the most active one, among those in the last frame."""
        frames = list(frames)
        if not frames:
            return None
        tracks = [
            track
            for track in build_tracks(frames, info, self.model.layout)
            if track.times[-1] == frames[-1].time
        ]
        return find_actor_track(tracks, Segment(frames[0].time, frames[-1].time, "", person_id))

    def inspect_track(
        self, track: Track, surgery: Surgery | None = None, source_name: str = ""
    ) -> Inspection:
        """Inspect the streaming window with the highest action score at the end of `track`."""
        windows, ages = extract_windows(self.model, track, get_window_seconds(self.model))
        best_index = 0
        intact_logits = None
        if surgery or len(windows) > 1:  # Otherwise the traced pass is the intact one.
            with self._trace_forward():
                intact_logits = self._network(windows, ages)
            confidence = intact_logits.label.softmax(-1).amax(-1) * intact_logits.action.sigmoid()
            best_index = int(confidence.argmax())

        inputs = (windows[best_index].numpy(), ages[best_index].numpy())
        window, masks = self._apply_ablation(windows[best_index], surgery or Surgery())
        with torch.enable_grad(), self._trace_forward(masks.requires_grad_()) as trace:
            logits = self._network(window[None], ages[best_index][None])
            intact_logits = intact_logits or logits
            intact_scores = intact_logits.label[best_index].detach().softmax(0)
            ranking = intact_scores.argsort(descending=True).tolist()
            if trace.layers and len(ranking) > 1:
                self._backpropagate_log_odds(logits.label[0], ranking[0], trace)
        scores = logits.label[0].detach().softmax(0)
        labels = self.model.trained_labels
        times = track.times[-1] - inputs[1].astype(np.float64)
        order = times.argsort(kind="stable")  # An imported model's input may be looped or padded.
        description = GraphDescription(
            self.model.name,
            format_source_name(source_name),
            f"person {track.person_id} at {track.times[-1]:.1f} s",
        )
        return Inspection(
            graphs=replace(self._create_graphs(trace, track, times), description=description),
            times=times[order],
            intact={labels[i]: intact_scores[i].item() for i in ranking},
            scores={labels[i]: scores[i].item() for i in ranking},
            action=intact_logits.action[best_index].sigmoid().item(),
            effects=(masks * (0 if masks.grad is None else masks.grad)).detach().numpy(),
            attention=trace.attention[0][0].detach().numpy()[order] if trace.attention else None,
            inputs=inputs,
        )

    def apply_surgery(self, inspection: Inspection, surgery: Surgery) -> Inspection:
        """Repeat `inspection` with another ablation, in one forward pass.

        The `effects` are those of `inspection`, without the removed edges.
        """
        window, ages = map(torch.from_numpy, inspection.inputs)
        window, masks = self._apply_ablation(window, surgery)
        with self._trace_forward(masks) as trace:
            scores = self._network(window[None], ages[None]).label[0].softmax(0).tolist()
        scores_by_label = dict(zip(self.model.trained_labels, scores, strict=True))
        parts = self._stack_parts(trace, (-ages).argsort(stable=True).numpy())
        return replace(
            inspection,
            graphs=replace(inspection.graphs, parts=parts),
            scores={label: scores_by_label[label] for label in inspection.intact},
            effects=inspection.effects * masks.numpy(),
        )

    def compute_deletion_curve(self, inspection: Inspection) -> DeletionCurve:
        """Cut up to half of the edges in several orders, and score the top action at each step.

        Args:
            inspection: A result of this inspector, without an ablation.
        """
        weights = np.abs(inspection.graphs.parts[TOTAL]).sum((1, 2)).ravel()
        edges = np.flatnonzero(weights)
        if not len(edges):
            raise KinegraphError("This network has no graph.")
        cut_counts = sorted({round(fraction * len(edges)) for fraction in _CUT_FRACTIONS})
        label, intact_score = next(iter(inspection.intact.items()))
        label_index = self.model.trained_labels.index(label)
        window, ages = map(torch.from_numpy, inspection.inputs)

        def compute_score(cut_edges: IndexArray) -> float:
            masks = torch.ones(inspection.effects.shape)
            masks.view(-1)[cut_edges] = 0
            with self._trace_forward(masks):
                logits = self._network(window[None], ages[None]).label[0]
            return float(logits.softmax(0)[label_index])

        rng = np.random.default_rng(0)
        orders = [
            edges[np.argsort(-inspection.effects.ravel()[edges])],
            edges[np.argsort(-weights[edges])],
            *(rng.permutation(edges) for _ in range(_RANDOM_ORDER_COUNT)),
        ]
        scores = np.array(
            [
                [intact_score, *(compute_score(order[:count]) for count in cut_counts[1:])]
                for order in orders
            ]
        )
        return DeletionCurve(
            label=label,
            description=inspection.graphs.description,
            edge_count=len(edges),
            cut_counts=tuple(cut_counts),
            by_effect=scores[0],
            by_weight=scores[1],
            random=scores[2:],
        )

    def compute_clip_graphs(self, clip: Track) -> Graphs:
        """Compute the graphs for the whole of `clip`, read as one window."""
        windows, ages = extract_windows(self.model, clip, np.array([np.inf]))
        with self._trace_forward() as trace:
            self._network(windows, ages)
        return self._create_graphs(trace, clip, clip.times[-1] - ages[0].numpy())

    @contextmanager
    def _trace_forward(self, masks: Tensor | None = None) -> Iterator[ForwardTrace]:
        """Trace a forward pass that checks `cancel_event` before each layer."""
        with ExitStack() as stack:
            for hook in self._network.adjacency_hooks:
                stack.enter_context(hook.register_forward_pre_hook(self._raise_if_cancelled))
            yield stack.enter_context(trace_forward(self._network, masks))

    def _backpropagate_log_odds(self, logits: Tensor, index: int, trace: ForwardTrace) -> None:
        for layer_trace in trace.layers.values():
            layer_trace.graph.register_hook(self._raise_if_cancelled)
        other_logits = torch.cat([logits[:index], logits[index + 1 :]])
        (logits[index] - other_logits.logsumexp(0)).backward()

    def _raise_if_cancelled(self, *_hook_arguments: object) -> None:
        if self.cancel_event.is_set():
            raise InspectionCancelledError

    def _apply_ablation(self, window: Tensor, surgery: Surgery) -> tuple[Tensor, Tensor]:
        """Return a copy of `window` without the muted joints, and each layer's edge mask."""
        joint_count = len(self.model.layout)
        layer_count = len(self._network.adjacency_hooks)
        muted_joints = list(surgery.muted)
        window = window.clone()
        masks = torch.ones(layer_count, joint_count, joint_count)
        try:
            window[:, muted_joints, MOTION] = 0
            window[:, muted_joints, VISIBILITY] = 0
            masks[:, :, muted_joints] = 0
            for edge in surgery.cut:
                masks[tuple(edge)] = 0
        except IndexError:
            raise KinegraphError(
                "A layer or joint index is out of range: "
                f"the model has {layer_count} layers of {joint_count} joints."
            ) from None
        return window, masks

    def _create_graphs(self, trace: ForwardTrace, track: Track, times: Float64Array) -> Graphs:
        """Return the traced graphs in chronological order. `times` are the input frames' times."""
        layout = self.model.layout
        hooks = self._network.adjacency_hooks
        channel_counts = [_count_channels(layer_trace) for layer_trace in trace.layers.values()]
        channel_count = max(channel_counts, default=0)
        layer_names = [hook.layer_name for hook in hooks]
        if self.channel is not None:
            _validate_channel(self.channel, channel_count)
            layer_names = [
                f"{name}, {'' if self.channel < count else 'no '}channel {self.channel + 1}"
                for name, count in zip(layer_names, channel_counts, strict=True)
            ]
        order = times.argsort(kind="stable")
        frames = track.compute_features(self.model.preprocessing)
        rows = np.abs(frames.times - times[order, None]).argmin(1)
        features = frames.features[rows]
        return Graphs(
            layout=layout,
            layer_names=tuple(layer_names),
            subsets=hooks[0].subsets if hooks else ("all",),
            parts=self._stack_parts(trace, order),
            pose=_project_front_view(features, layout),
            visibility=features[..., VISIBILITY],
            channel_count=channel_count,
        )

    def _stack_parts(self, trace: ForwardTrace, frame_order: IndexArray) -> dict[str, Float32Array]:
        """Return `Graphs.parts`. Graphs that vary by frame are sorted by `frame_order`."""
        layers = [_extract_parts(layer, self.channel) for layer in trace.layers.values()]
        if not layers:
            joint_count = len(self.model.layout)
            return {TOTAL: np.zeros((0, 1, 1, joint_count, joint_count), np.float32)}
        parts = {name: np.stack([layer[name] for layer in layers]) for name in layers[0]}
        if parts[TOTAL].shape[1] == 1:
            return parts
        return {name: part[:, frame_order] for name, part in parts.items()}


def format_source_name(name: str) -> str:
    """Return `name` for a title. Figures are published, so a path loses its directories."""
    return PurePath(name).name or name


def _validate_channel(channel: int, channel_count: int) -> None:
    if not channel_count:
        raise KinegraphError("This network has no graph per channel.")
    if not 0 <= channel < channel_count:
        raise KinegraphError(f"There is no channel {channel + 1}; choose 1 to {channel_count}.")


def _count_channels(layer_trace: LayerTrace) -> int:
    """Return the number of per-channel graphs, or 0 if all channels use the same graph."""
    graph = layer_trace.graph
    return graph.shape[-3] if graph.ndim == _CHANNEL_GRAPH_NDIM else 0


def _project_front_view(window: Float32Array, layout: Layout) -> Float32Array:
    """Return the screen coordinates of a frontal view. 2D poses and pairs are not rotated."""
    joints = window[..., POSITION]
    if window[0, 0, DEPTH] and layout.base_layout is None:
        facing_angle = compute_facing_angle(layout, joints.mean(0), window[..., VISIBILITY].min(0))
        joints = joints @ create_yaw_rotation(-facing_angle)
    return -joints[..., :2]


def _extract_parts(layer_trace: LayerTrace, channel: int | None) -> dict[str, Float32Array]:
    """Return one layer's `Graphs.parts`, each of shape (frames or 1, subsets, joints, joints).

    Per-channel graphs are reduced to `channel`, or to their mean if it is None. A layer that has
    fewer channels gives zeros.
    """
    has_channels = _count_channels(layer_trace) > 0
    graph = layer_trace.graph.detach()
    messages = layer_trace.messages.detach()
    parts = {name: part.detach().expand_as(graph) for name, part in layer_trace.get_parts().items()}
    parts = {name: _select_first_window(part) for name, part in {TOTAL: graph, **parts}.items()}
    messages = _select_first_window(messages)
    if has_channels:
        magnitudes = messages.abs().transpose(-1, -2)[..., None, :]
    else:
        magnitudes = messages.norm(dim=-1)[..., None, :]
    if len(parts[TOTAL]) == 1:
        magnitudes = magnitudes.mean(0, keepdim=True)
    parts[PASSED] = parts[TOTAL].abs() * magnitudes
    if has_channels and channel is None:
        parts = {name: part.mean(2) for name, part in parts.items()}
    elif has_channels and channel is not None:
        parts = {name: part[:, :, channel : channel + 1].sum(2) for name, part in parts.items()}
    return {name: part.numpy() for name, part in parts.items()}


def _select_first_window(traced: Tensor) -> Tensor:
    """Convert a traced tensor to (frames, subsets, ...).

    A frame encoder's tensors have three axes, with neither a window nor a subset axis.
    """
    return traced[:, None] if traced.ndim == 3 else traced[0]
