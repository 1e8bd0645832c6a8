"""The streaming recognizer."""

import logging
import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from capture.errors import KinegraphError
from capture.skeleton.frame import MAX_PEOPLE, Frame
from capture.source import Source
from recognition.devices import select_device_name
from recognition.events import Event, Reading, Update
from recognition.few_shot.detector import TaughtDetector
from recognition.model import Model, open_model
from recognition.preprocessing.pipeline import MAX_GAP_SECONDS
from recognition.streaming.batch_encoder import BatchEncoder, BatchPerson, PendingEncoding
from recognition.streaming.batching import iter_batches
from recognition.streaming.key_frame_buffer import KeyFrameBuffer
from recognition.streaming.pair_events import PairEventMerger
from recognition.streaming.person_state import DetectionCriteria, PersonState
from recognition.streaming.schedule import (
    LONG_WINDOW_INTERVAL_SECONDS,
    MIN_INTERVAL_SECONDS,
    Evaluation,
    EvaluationSchedule,
)
from recognition.streaming.spotting import TAUGHT_THRESHOLD, Spotting
from recognition.streaming.traces import DetectorTrace

logger = logging.getLogger(__name__)

_MAX_DEFERRED_FRAME_COUNT = 8


class _StartedBatch(NamedTuple):
    """Frames whose detection is still to be done."""

    frames: Sequence[Frame]
    person_ids: Sequence[int]
    people: Sequence[BatchPerson]
    evicted_states: dict[int, list[PersonState]]
    """The people who are removed at each frame that has new readings, by frame index."""
    encoding: PendingEncoding


class Recognizer:
    """Detects and classifies actions in a stream of frames.

    Each skeleton is encoded once, and all people in a frame form one network batch.
    """

    _time: float
    """The time of the latest frame."""

    def __init__(
        self,
        model: Model | None = None,
        *,
        device: str = "auto",
        spotting: Spotting | None = None,
        report: Callable[[str], None] = logger.warning,
        realtime: bool = False,
        every_frame: bool = False,
    ) -> None:
        """Create a recognizer.

        Args:
            model: Model to run. Defaults to the shipped model.
            device: "auto", "cpu", "cuda" or "mps".
            spotting: Sensitivity and active labels.
            report: Receives a message if the GPU fails. Inference then continues on the CPU
                without losing state.
            realtime: Whether a network that classifies whole clips runs beside `update` instead
                of in it. `updates` and `events` select this themselves for a live source.
            every_frame: Whether to evaluate every window of every frame. By default, a frame
                within 38 ms of the last evaluation repeats its readings, and the long windows are
                predicted at most every 90 ms. The published architectures skip nothing.
        """
        self.model = model or open_model()
        self.spotting = spotting or Spotting()
        self.preprocessing = self.model.preprocessing
        """Preprocessing settings. May be replaced between frames."""
        self._encoder = BatchEncoder(self.model, select_device_name(device), report)
        self._clip_stream = None
        if self.model.shape.clip:
            from recognition.streaming.clip_stream import ClipStream  # It imports torch.

            self._clip_stream = ClipStream(self.model, self.device, realtime)
        self._person_states: dict[int, PersonState] = {}
        self._pair_merger = PairEventMerger(self.model) if self.model.mutual_labels else None
        self._traces: list[DetectorTrace] | None = None
        self._skips_evaluations = self.model.shape.spec.caches_frames and not every_frame
        self._reset_stream()
        if self.model.examples:
            # Warm the template cache, so that building templates never delays a frame.
            TaughtDetector(self.model, has_depth=True)
            TaughtDetector(self.model, has_depth=False)

    @property
    def device(self) -> str:
        """The device that runs the network; "cpu" after a GPU failure."""
        return self._encoder.device

    @property
    def spotting(self) -> Spotting:
        """The sensitivity and the active labels. May be replaced between frames."""
        return self._spotting

    @spotting.setter
    def spotting(self, spotting: Spotting) -> None:
        self._criteria = DetectionCriteria(
            trained_threshold=spotting.compute_threshold(self.model.threshold),
            taught_threshold=spotting.compute_threshold(TAUGHT_THRESHOLD),
            active_mask=spotting.compute_active_mask(self.model.labels),
        )
        self._spotting = spotting

    def set_image_size(self, size: tuple[float, float] | None) -> None:
        """Give an imported 2D model `SourceInfo.image_size` for `update`, until the stream ends."""
        if self._clip_stream:
            self._clip_stream.image_size = size

    def events(self, frames: Iterable[Frame]) -> Iterator[Event]:
        """Start a new stream, and yield each event in `frames` as soon as it is finalized."""
        for _, update in self.updates(frames):
            yield from update.events

    def updates(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Update]]:
        """Start a new stream, and yield each of `frames` with its update.

        A recording is read ahead and processed in batches on multiple threads. Events that are
        still in progress at the end of the stream are yielded last, with an empty frame.
        """
        self.finish()
        if self._clip_stream and isinstance(frames, Source):
            self._clip_stream.set_source(frames.info)
        is_recording = isinstance(frames, Source) and frames.info.span
        use_batches = is_recording and not self._pair_merger
        last_frame = None
        results = self._process_recording(frames) if use_batches else self._process_singly(frames)
        for last_frame, update in results:
            yield last_frame, update
        if last_frame and (events := self.finish()):
            empty_frame = replace(last_frame, people=(), image=None)
            yield empty_frame, Update(empty_frame.time, (), events)

    def trace_events(self, frames: Iterable[Frame]) -> tuple[list[Event], list[DetectorTrace]]:
        """Return the events in `frames`, and the inputs from which the detectors found them."""
        self._traces = []
        try:
            return list(self.events(frames)), self._traces
        finally:
            self._traces = None

    def update(self, frame: Frame) -> Update:
        """Process the next frame.

        A frame with a repeated or non-finite timestamp is ignored. An earlier timestamp starts a
        new stream.
        """
        if frame.time == self._time or not math.isfinite(frame.time):
            return Update(frame.time, (), ())
        flushed = self.finish() if frame.time < self._time else ()
        if self._pair_merger:
            frame = self._pair_merger.pair_people(frame)
        if self._can_defer_frame(frame):
            self._deferred_frames.append(frame)
            self._time = frame.time
            return Update(frame.time, self._readings, ())
        update = self._process_deferred_frames(frame)[-1]
        return replace(update, events=flushed + update.events) if flushed else update

    def finish(self) -> tuple[Event, ...]:
        """End the stream: return the events in progress, and discard all per-person state."""
        self._reset_stream()
        if self._clip_stream:
            self._clip_stream.reset_state()
        states = list(self._person_states.values())
        self._person_states.clear()
        return self._merge_pair_events(self._flush_events(states))

    def _reset_stream(self) -> None:
        self._time = -math.inf
        self._schedule = EvaluationSchedule(MIN_INTERVAL_SECONDS if self._skips_evaluations else 0)
        self._deferred_frames: list[Frame] = []
        self._present_ids: list[int] = []
        self._readings: tuple[Reading, ...] = ()

    def _can_defer_frame(self, frame: Frame) -> bool:
        """Return whether `frame` repeats the readings, so that it can join a later batch."""
        return (
            not self._schedule.is_due(frame.time)
            and len(self._deferred_frames) < _MAX_DEFERRED_FRAME_COUNT
            and [person.id for person in frame.people] == self._present_ids
        )

    def _process_deferred_frames(self, *next_frames: Frame) -> list[Update]:
        """Process the deferred frames, which have no events, together with `next_frames`."""
        frames = [*self._deferred_frames, *next_frames]
        self._deferred_frames = []
        started = (self._start_batch(batch, in_background=False) for batch in iter_batches(frames))
        return [update for batch in started for _, update in self._finish_batch(batch)]

    def _process_singly(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Update]]:
        return ((frame, self.update(frame)) for frame in frames)

    def _process_recording(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Update]]:
        """Finish each batch, and read the next but one, while the network runs on the next."""
        pending: deque[_StartedBatch] = deque()
        try:
            for batch in iter_batches(frames):
                is_continuous = self._time < batch[0].time < math.inf
                if is_continuous:
                    self._process_deferred_frames()
                    pending.append(self._start_batch(batch, in_background=True))
                while len(pending) > (1 if is_continuous else 0):
                    yield from self._finish_batch(pending.popleft())
                if not is_continuous:
                    yield from self._process_singly(batch)
        except KinegraphError:  # The events that precede a corrupt frame are still reported.
            for started in pending:
                yield from self._finish_batch(started)
            raise
        for started in pending:
            yield from self._finish_batch(started)

    def _start_batch(self, frames: Sequence[Frame], in_background: bool) -> _StartedBatch:
        """Preprocess consecutive `frames` that contain the same people, and start the network."""
        first_frame = frames[0]
        if len(first_frame.people) > MAX_PEOPLE:
            raise KinegraphError(
                f"A frame cannot contain more than {MAX_PEOPLE} people, "
                f"got {len(first_frame.people)}."
            )
        evaluations = [self._schedule.advance_to(frame.time) for frame in frames]
        indices_by_id = {person.id: index for index, person in enumerate(first_frame.people)}
        new_ids = indices_by_id.keys() - self._present_ids
        evicted_states: dict[int, list[PersonState]] = {0: []}
        if evaluations[0] or new_ids:
            evicted_states[0] = self._evict_absent_people(first_frame.time, indices_by_id)
        people = []
        for person_id, index in indices_by_id.items():
            state = self._person_states.get(person_id) or self._add_person(person_id, first_frame)
            state.last_frame_time = frames[-1].time
            first_evaluation = Evaluation() if person_id in new_ids else evaluations[0]
            people.append(BatchPerson(state, index, [first_evaluation, *evaluations[1:]]))
        for index in range(1, len(frames)):
            if evaluations[index]:
                evicted_states[index] = self._evict_absent_people(frames[index].time, indices_by_id)
        self._present_ids = list(indices_by_id)
        self._time = frames[-1].time
        encoding = self._encoder.encode_frames(frames, people, self.preprocessing, in_background)
        return _StartedBatch(frames, self._present_ids, people, evicted_states, encoding)

    def _finish_batch(self, started: _StartedBatch) -> list[tuple[Frame, Update]]:
        """Wait for the network, and run the detectors."""
        batch = started.encoding.get_result()
        if batch and self._clip_stream:
            batch = self._clip_stream.add_predictions(started.frames, started.person_ids, batch)
        states = [person.state for person in started.people]
        for state, indices in zip(states, started.encoding.step_indices, strict=True):
            if batch:
                state.prepare_steps(batch, indices.values())
        results = []
        for frame_index, frame in enumerate(started.frames):
            events: tuple[Event, ...] = ()
            if frame_index in started.evicted_states:
                found = self._flush_events(started.evicted_states[frame_index])
                for state, indices in zip(states, started.encoding.step_indices, strict=True):
                    if batch and frame_index in indices:
                        found += state.process_step(batch, indices[frame_index], self._criteria)
                self._readings = tuple([state.reading for state in states])
                events = self._merge_pair_events(found)
            results.append((frame, Update(frame.time, self._readings, events)))
        return results

    def _merge_pair_events(self, events: list[Event]) -> tuple[Event, ...]:
        if self._pair_merger:
            return self._pair_merger.merge_events(events, self._person_states)
        return tuple(events)

    def _add_person(self, person_id: int, frame: Frame) -> PersonState:
        used_slots = {state.key_frames.slot_index for state in self._person_states.values()}
        slot_index = min(set(range(MAX_PEOPLE)) - used_slots)
        interval = LONG_WINDOW_INTERVAL_SECONDS if self._skips_evaluations else 0
        key_frames = KeyFrameBuffer(slot_index, self.model.shape.window, interval)
        state = PersonState(person_id, self.model, key_frames, frame.depth)
        self._person_states[person_id] = state
        if self._traces is not None:
            state.trace = DetectorTrace(person_id)
            self._traces.append(state.trace)
        return state

    def _evict_absent_people(self, time: float, present_ids: Collection[int]) -> list[PersonState]:
        """Remove and return the people who timed out or whose slots are needed."""
        retained_ids = {
            person_id
            for person_id, state in self._person_states.items()
            if time - state.last_frame_time <= MAX_GAP_SECONDS
        }
        if len(retained_ids.union(present_ids)) > MAX_PEOPLE:
            retained_ids.intersection_update(present_ids)
        if len(retained_ids) == len(self._person_states):
            return []
        evicted_ids = [key for key in self._person_states if key not in retained_ids]
        return [self._person_states.pop(person_id) for person_id in evicted_ids]

    def _flush_events(self, states: Iterable[PersonState]) -> list[Event]:
        """Return the events in progress of people who have been removed."""
        active_mask = self._criteria.active_mask
        return [event for state in states for event in state.flush_events(active_mask)]
