"""Runs the preprocessing and the networks on a batch of frames."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import NamedTuple

import numpy as np

from capture.fallback import CpuFallback
from capture.skeleton.frame import MAX_PEOPLE, Float64Array, Frame, clean_joints
from capture.skeleton.transforms import convert_joints
from recognition.model import Model
from recognition.networks.predictions import WindowPredictions
from recognition.posture.classifier import PostureClassifier
from recognition.preprocessing.exercise_signals import ExerciseSignals
from recognition.preprocessing.pipeline import FrameFeatures, preprocess_frames
from recognition.preprocessing.settings import Preprocessing
from recognition.preprocessing.windows import WINDOW_SECONDS
from recognition.streaming.backends import create_backend
from recognition.streaming.frame_cache import Backend, BackendOutput, create_frame_cache
from recognition.streaming.key_frame_buffer import ROWS_PER_PERSON, FrameStep
from recognition.streaming.person_state import EncodedBatch, PersonState
from recognition.streaming.schedule import Evaluation

_CACHE_ROW_COUNT = MAX_PEOPLE * ROWS_PER_PERSON
_THREAD_POOL = ThreadPoolExecutor(1, "batch")  # One thread, so that batches run in order.


class BatchPerson(NamedTuple):
    """One of the people who are in every frame of a batch."""

    state: PersonState
    person_index: int
    """The index in `Frame.people`."""
    evaluations: Sequence[Evaluation | None]
    """One per frame."""


class PendingEncoding(NamedTuple):
    """The result of `BatchEncoder.encode_frames`."""

    step_indices: list[dict[int, int]]
    """For each person, a map from the index of each evaluated frame to the index of its step."""
    get_result: Callable[[], EncodedBatch | None]
    """Waits for the network. Returns the steps in person-major order, or None without any."""


class BatchEncoder:
    """Owns the backend and its frame cache.

    Args:
        model: The model to run.
        device: The device to try first.
        report: Receives a message if that device fails.
    """

    def __init__(self, model: Model, device: str, report: Callable[[str], None]) -> None:
        self._model = model
        self._window_length = model.shape.window
        frame_cache = create_frame_cache(model, _CACHE_ROW_COUNT)
        self._backend = CpuFallback(partial(create_backend, model, frame_cache), device, report)
        self._row_times: Float64Array = np.zeros(_CACHE_ROW_COUNT)
        self._last_future: Future[BackendOutput] | None = None
        exercises = model.exercises.values() if model.reports_trained else ()
        self._signals = ExerciseSignals(model.layout, list(exercises)) if exercises else None
        self._posture_classifier = PostureClassifier(model.layout)

    @property
    def device(self) -> str:
        """The device that runs the network."""
        return self._backend.device

    def encode_frames(
        self,
        frames: Sequence[Frame],
        people: Sequence[BatchPerson],
        settings: Preprocessing,
        in_background: bool,
    ) -> PendingEncoding:
        """Preprocess `frames`, and run the network on those that are evaluated.

        With `in_background`, ONNX Runtime runs on other threads after this call has returned.
        """
        if not people:
            return PendingEncoding([], lambda: None)
        features = self._compute_features(frames, people, settings)
        times = features.times.tolist()
        energies = features.energy.tolist()
        key_flags = features.is_key_frame.tolist()
        steps: list[FrameStep] = []
        feature_rows = []
        step_indices: list[dict[int, int]] = [{} for _ in people]
        for person_index, person in enumerate(people):
            append_frame = person.state.key_frames.append_frame
            for frame_index, evaluation in enumerate(person.evaluations):
                if evaluation:
                    row = person_index * len(frames) + frame_index
                    step_indices[person_index][frame_index] = len(steps)
                    steps.append(
                        append_frame(times[row], energies[row], key_flags[row], evaluation)
                    )
                    feature_rows.append(row)
        if len(steps) < len(times):
            indices = np.array(feature_rows, np.intp)
            features = FrameFeatures._make([array.take(indices, 0) for array in features])
        if not steps:
            return PendingEncoding(step_indices, lambda: None)
        return PendingEncoding(step_indices, self._start_networks(features, steps, in_background))

    def _compute_features(
        self, frames: Sequence[Frame], people: Sequence[BatchPerson], settings: Preprocessing
    ) -> FrameFeatures:
        """Preprocess `frames` in person-major order: all frames of one person, then the next."""
        skeletons = [frame.people[person.person_index] for person in people for frame in frames]
        joints = np.array([skeleton.joints for skeleton in skeletons])
        confidence = np.array([skeleton.confidence for skeleton in skeletons])
        # A non-finite value would permanently corrupt the state of the mean filter.
        if not math.isfinite(np.vdot(joints, joints) + np.vdot(confidence, confidence)):
            joints, confidence = clean_joints(joints, confidence)
        return preprocess_frames(
            [person.state.preprocessor for person in people],
            np.array([frame.time for frame in frames]),
            convert_joints(joints, confidence, frames[0].layout, self._model.layout),
            self._model.layout,
            frames[0].depth,
            settings,
        )

    def _start_networks(
        self, features: FrameFeatures, steps: list[FrameStep], in_background: bool
    ) -> Callable[[], EncodedBatch]:
        """Encode the frames of `steps`, and predict their windows."""
        window_rows: list[int] = []
        window_indices: list[int] = []
        if self._model.reports_trained:
            for step in steps:
                first_index = len(window_rows) // self._window_length
                window_indices += [first_index + index for index in step.window_indices]
                for window in step.windows:
                    window_rows += window
        rows = np.array([step.row for step in steps])
        windows = np.fromiter(window_rows, np.intp).reshape(-1, self._window_length)
        self._row_times[rows] = [step.time for step in steps]
        window_times = self._row_times.take(windows)
        ages = (window_times[:, -1:] - window_times).astype(np.float32)
        get_output = self._start_backend(
            lambda backend: backend(features.features, rows, windows, ages), in_background
        )

        def create_batch() -> EncodedBatch:
            encodings, graphs, predictions = get_output()
            indices = np.array(window_indices, np.intp).reshape(-1, len(WINDOW_SECONDS))
            packed = predictions.packed.take(indices, 0)
            times = window_times.take(indices, 0)
            results = ((WindowPredictions(packed[i]), times[i]) for i in range(len(indices)))
            return EncodedBatch(
                steps,
                features,
                encodings,
                graphs,
                [next(results, (None, None)) if step.windows else (None, None) for step in steps],
                self._signals.compute_signals(features.features)
                if self._signals
                else [()] * len(steps),
                self._posture_classifier.compute_evidence(features.features),
            )

        return create_batch

    def _start_backend(
        self, task: Callable[[Backend], BackendOutput], in_background: bool
    ) -> Callable[[], BackendOutput]:
        if in_background and self.device == "cpu" and self._model.shape.spec.caches_frames:
            self._last_future = _THREAD_POOL.submit(self._backend.run_task, task)
            return self._last_future.result
        if self._last_future:  # An abandoned stream may still be writing to the frame cache.
            wait([self._last_future])
            self._last_future = None
        output = self._backend.run_task(task)
        return lambda: output
