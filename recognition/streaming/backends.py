"""The selection of a backend, and the CPU backend. This module does not import torch."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime

from capture.skeleton.frame import Float32Array
from capture.threads import select_thread_count
from recognition.model import Model
from recognition.networks.predictions import WindowPredictions
from recognition.preprocessing.windows import IndexArray
from recognition.streaming.export_cache import load_stages
from recognition.streaming.frame_cache import MAX_LIVE_FRAMES, Backend, BackendOutput

logger = logging.getLogger(__name__)

# Frames or windows per ONNX Runtime call. Fewer wait more often for the interpreter lock, and more
# exceed the CPU cache.
_CHUNK_SIZE = 64
_ONNX_LOG_LEVEL_ERROR = 3
_THREAD_POOL = ThreadPoolExecutor(select_thread_count(), "network")


def create_backend(model: Model, frame_cache: Float32Array, device: str) -> Backend:
    """Create the fastest backend for `model` on `device`.

    Raises:
        RuntimeError: If a GPU does not give the CPU's result.
    """
    backend: Backend
    if model.shape.spec.caches_frames and device == "cpu":
        backend = OnnxBackend(model, frame_cache)
    else:
        from recognition.streaming.torch_backends import create_torch_backend

        backend = create_torch_backend(model, frame_cache, device)
    logger.debug("Using %s on %s", type(backend).__name__, device)
    return backend


class OnnxBackend:
    """CPU backend on ONNX Runtime; at this model size, eager torch is dominated by dispatch.

    A live update runs on the calling thread. A file batch is split across a thread pool.
    """

    def __init__(self, model: Model, frame_cache: Float32Array) -> None:
        self._frame_cache = frame_cache
        self._flat_cache = frame_cache.reshape(-1, model.shape.frame)
        self._empty_predictions = WindowPredictions.create_empty(len(model.trained_labels))
        self._frame_session, self._window_session = map(_create_session, load_stages(model))

    def __call__(
        self, frames: Float32Array, rows: IndexArray, windows: IndexArray, ages: Float32Array
    ) -> BackendOutput:
        """Run one update; see `Backend`."""

        def encode_frames(chunk: slice) -> list[Float32Array]:
            inputs = {"frames": frames[chunk]}
            return self._frame_session.run(None, inputs)  # type: ignore[no-any-return]

        def predict_windows(chunk: slice) -> list[Float32Array]:
            inputs = {"cache": self._flat_cache, "windows": windows[chunk], "ages": ages[chunk]}
            return self._window_session.run(None, inputs)  # type: ignore[no-any-return]

        parallel = len(frames) > MAX_LIVE_FRAMES
        row_data, graphs = _run_in_chunks(encode_frames, len(frames), parallel)
        self._frame_cache[rows] = row_data
        if not len(windows):
            return row_data[:, 0], graphs, self._empty_predictions
        (packed,) = _run_in_chunks(predict_windows, len(windows), parallel)
        return row_data[:, 0], graphs, WindowPredictions(packed)


def _run_in_chunks(
    task: Callable[[slice], list[Float32Array]], item_count: int, parallel: bool
) -> list[Float32Array]:
    """Run `task` on slices of up to `_CHUNK_SIZE` items, and concatenate each of its outputs."""
    if item_count <= _CHUNK_SIZE:
        return task(slice(None))
    chunks = [slice(start, start + _CHUNK_SIZE) for start in range(0, item_count, _CHUNK_SIZE)]
    results = _THREAD_POOL.map(task, chunks) if parallel else map(task, chunks)
    return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]


def _create_session(serialized: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _ONNX_LOG_LEVEL_ERROR
    return onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])
