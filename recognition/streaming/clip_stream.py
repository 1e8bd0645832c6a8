"""Streaming with a network that classifies whole clips, which takes longer than a frame."""

import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from capture.skeleton.frame import Float32Array, Float64Array, Frame
from capture.source import SourceInfo
from recognition.model import Model
from recognition.network_input import extract_windows, get_window_seconds
from recognition.networks.hooks import trace_forward
from recognition.networks.predictions import WindowPredictions
from recognition.streaming.key_frame_buffer import FrameStep
from recognition.streaming.person_state import EncodedBatch
from recognition.tracks import build_tracks, get_image_size

_INTERVAL_SECONDS = 0.5
_FILTER_WARMUP_SECONDS = 1.0
_FINISHED_IDLE_SECONDS = 0.3
_THREAD_POOL = ThreadPoolExecutor(1, "clip-network")


class _ClipResult(NamedTuple):
    class_scores: Float32Array
    graphs: Float32Array
    start_time: float
    end_time: float


@dataclass
class _PersonClips:
    """The classification state of one person."""

    request_time: float = -math.inf
    movement_start: float = math.inf
    """The first frame of the current movement. Infinite at rest."""
    last_key_time: float = -math.inf
    result: _ClipResult | None = None


class ClipStream:
    """Classifies each moving person's latest movement, and holds the result between passes.

    Attributes:
        realtime: If True, passes run on another thread, one at a time, and no frame waits for
            them. Otherwise every pass completes in its frame, so that results are reproducible.
        image_size: Width and height in pixels, for frames that carry no image.
    """

    def __init__(self, model: Model, device: str, realtime: bool) -> None:
        self.realtime = realtime
        self._model = model.create_device_fallback(device)
        self._reports_trained = model.reports_trained
        self._window_seconds = get_window_seconds(model)
        self.image_size: tuple[float, float] | None = None
        self._frames: deque[Frame] = deque()
        self._people: dict[int, _PersonClips] = {}
        self._pending: tuple[_PersonClips, Future[_ClipResult]] | None = None

    def reset_state(self) -> None:
        """Forget the frames and the people. The result of a running pass will be unused."""
        self._frames.clear()
        self._people.clear()
        self.image_size = None

    def set_source(self, info: SourceInfo) -> None:
        """Read the image size from `info`, and become `realtime` if the source is live."""
        self.realtime = info.span is None
        self.image_size = info.image_size

    def add_predictions(
        self, frames: Sequence[Frame], person_ids: Sequence[int], batch: EncodedBatch
    ) -> EncodedBatch:
        """Return the person-major `batch` of `frames` with the latest predictions and graphs."""
        window_results = list(batch.window_results)
        for frame_index, frame in enumerate(frames):
            self._append_frame(frame)
            people = {key: self._people.setdefault(key, _PersonClips()) for key in person_ids}
            step_indices = dict(
                zip(people, range(frame_index, len(batch.steps), len(frames)), strict=True)
            )
            # The person with the oldest result is first, so that all share the network evenly.
            for person_id in sorted(people, key=lambda key: people[key].request_time):
                person = people[person_id]
                step_index = step_indices[person_id]
                step = batch.steps[step_index]
                self._update_person(person_id, person, step)
                window_results[step_index] = (None, None)
                if result := person.result:
                    batch.graphs[step_index] = result.graphs
                    if self._reports_trained and result.end_time > person.movement_start:
                        window_results[step_index] = _create_window_result(person, result, step)
        return batch._replace(window_results=window_results)

    def _append_frame(self, frame: Frame) -> None:
        self.image_size = get_image_size(frame) or self.image_size
        self._frames.append(replace(frame, image=None))
        min_time = frame.time - self._window_seconds[0] - _FILTER_WARMUP_SECONDS
        while self._frames[0].time < min_time:
            self._frames.popleft()
        if len(self._people) > len(frame.people):
            recent_ids = {person.id for recent in self._frames for person in recent.people}
            self._people = {key: self._people[key] for key in recent_ids & set(self._people)}

    def _update_person(self, person_id: int, person: _PersonClips, step: FrameStep) -> None:
        """Collect a finished pass, and start one for `person` if it is due."""
        if self._pending and self._pending[1].done():
            self._collect_result()
        if step.is_key_frame:
            person.last_key_time = step.time
        if not step.windows:
            person.movement_start = math.inf
        elif person.movement_start == math.inf:
            person.movement_start = step.time
        last_time = max(person.request_time, person.movement_start)
        # A person at rest gets one pass, for the graphs.
        is_due = person.request_time == -math.inf or step.time - last_time >= _INTERVAL_SECONDS
        if not is_due or (self._pending and self.realtime):
            return
        if self._pending:
            self._collect_result()
        person.request_time = step.time
        frames = tuple(self._frames)
        future = _THREAD_POOL.submit(self._classify_person, frames, person_id, self.image_size)
        self._pending = (person, future)
        if not self.realtime:
            self._collect_result()

    def _collect_result(self) -> None:
        """Wait for the pending pass, and store its result or raise its error."""
        assert self._pending is not None
        person, future = self._pending
        self._pending = None
        person.result = future.result()

    def _classify_person(
        self, frames: Sequence[Frame], person_id: int, image_size: tuple[float, float] | None
    ) -> _ClipResult:
        last_frame = frames[-1]
        info = SourceInfo("", "", last_frame.layout, last_frame.depth, image_size=image_size)

        def run_network(model: Model) -> _ClipResult:
            tracks = build_tracks(frames, info, model.layout)
            track = [track for track in tracks if track.person_id == person_id][-1]
            windows, ages = extract_windows(model, track, self._window_seconds)
            device = next(model.network.parameters()).device
            with torch.inference_mode(), trace_forward(model.network) as trace:
                logits = model.network(windows.to(device), ages.to(device)).label[0]
                graphs = [layer.summarize_last_frame()[0] for layer in trace.layers.values()]
            return _ClipResult(
                logits.softmax(0).cpu().numpy(),
                torch.stack(graphs).cpu().numpy(),
                last_frame.time - ages.max().item(),
                last_frame.time,
            )

        return self._model.run_task(run_network)


def _create_window_result(
    person: _PersonClips, result: _ClipResult, step: FrameStep
) -> tuple[WindowPredictions, Float64Array]:
    """Express `result` as one window of two frames: the movement's start and its latest frame."""
    is_finished = step.time - person.last_key_time > _FINISHED_IDLE_SECONDS
    packed = np.array([[*result.class_scores, 1, is_finished, 0, 1]], np.float32)
    start = max(result.start_time, person.movement_start)
    return WindowPredictions(packed), np.array([[start, max(start, person.last_key_time)]])
