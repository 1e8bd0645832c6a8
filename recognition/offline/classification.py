"""Assigns labels to whole recordings: one label per clip, or proposed segments."""

from functools import cached_property

import numpy as np

from capture.errors import FileError, KinegraphError
from capture.fallback import CpuFallback
from capture.skeleton.frame import Float32Array
from capture.skeleton.segment import Segment
from capture.source import Source
from recognition.devices import select_device_name
from recognition.events import Event
from recognition.few_shot.clip_scores import blend_taught_scores
from recognition.model import Model
from recognition.model_description import validate_body_layout
from recognition.network_input import compute_window_scores, prepare_clip
from recognition.preprocessing.normalization import VISIBILITY
from recognition.preprocessing.windows import IndexArray, select_window_rows
from recognition.streaming.backends import OnnxBackend
from recognition.streaming.frame_cache import create_frame_cache
from recognition.streaming.recognizer import Recognizer
from recognition.streaming.spotting import Spotting
from recognition.tracks import Track, find_actor_track, read_tracks

# A clip is sampled once per offset, given in sampling steps, and the logits are averaged.
_SAMPLING_OFFSETS = np.linspace(-0.4, 0.4, 5)[:, None]
_MIN_CLIP_FRAMES = 2
_MIN_SCORE = 1e-37  # Keeps the logarithm of a probability that has underflowed finite.

# Favors recall: deleting a wrong proposal is quicker than adding a missed one.
_PROPOSAL_SPOTTING = Spotting(sensitivity=0.7)


def classify(source: Source, model: Model, spotting: Spotting | None = None) -> Event:
    """Return the best active label for all of `source`, for the person who moves most."""
    track = _read_actor_track(source, model)
    scores = compute_clip_scores(model, track)
    scores = np.where((spotting or Spotting()).compute_active_mask(model.labels), scores, 0)
    best_index = int(scores.argmax())
    start, end = source.info.span or (0, 0)
    return Event(track.person_id, model.labels[best_index], start, end, float(scores[best_index]))


def clip_windows(source: Source, model: Model) -> dict[str, Float32Array]:
    """Return the ONNX inputs `windows` and `ages` for the clip that `classify` would read."""
    track = _read_actor_track(source, model)
    if model.shape.clip:
        return prepare_clip(model, track)._asdict()
    features, rows, ages = _sample_windows(model, track)
    return {"windows": features[rows], "ages": ages}


def propose(source: Source, model: Model) -> list[Segment]:
    """Return the events that `model` detects in `source`, except those already labeled."""
    from recognition.offline.similar import is_labeled  # It imports torch.

    events = Recognizer(model, device="cpu", spotting=_PROPOSAL_SPOTTING).events(source)
    segments = (Segment(event.start, event.end, event.label, event.person) for event in events)
    return [segment for segment in segments if not is_labeled(segment, source.info.labels)]


class ClipScorer:
    """Gives the result of `compute_clip_scores` for many clips, on the device named `device`.

    On the CPU, a network that caches frames runs from its export, which needs no torch. The network
    is loaded at the first clip, so that bad input is refused before that.
    """

    def __init__(self, model: Model, device: str) -> None:
        self.model = model
        self._device = device

    def compute_scores(self, track: Track) -> Float32Array:
        """Return the probability of each of `model.labels`, given that `track` shows one."""
        if isinstance(engine := self._engine, CpuFallback):
            return engine.run_task(lambda model: compute_clip_scores(model, track))
        features, rows, ages = _sample_windows(self.model, track)
        unique_rows, inverse = np.unique(rows, return_inverse=True)
        cache_rows = np.arange(len(unique_rows))
        *_, predictions = engine(
            features[unique_rows], cache_rows, inverse.reshape(rows.shape), ages
        )
        # The normalized geometric mean of the probabilities is the softmax of the mean logits.
        scores: Float32Array = np.exp(np.log(predictions.class_scores + _MIN_SCORE).mean(0))
        scores /= scores.sum()
        return scores

    @cached_property
    def _engine(self) -> OnnxBackend | CpuFallback[Model]:
        model = self.model
        is_exportable = model.shape.spec.caches_frames and not model.examples
        if not is_exportable or select_device_name(self._device) != "cpu":
            return model.create_device_fallback(self._device)
        row_count = len(_SAMPLING_OFFSETS) * model.shape.window
        return OnnxBackend(model, create_frame_cache(model, row_count))


def compute_clip_scores(model: Model, track: Track) -> Float32Array:
    """Return the probability of each of `model.labels`, given that `track` shows one of them."""
    if not model.examples:
        return _compute_network_scores(model, track)
    trained_scores = _compute_network_scores(model, track) if model.reports_trained else None
    return blend_taught_scores(model, track, trained_scores)


def _compute_network_scores(model: Model, track: Track) -> Float32Array:
    import torch  # Imported after the clip has been read, so that a bad file is refused quickly.

    if model.shape.clip:
        return compute_window_scores(model, prepare_clip(model, track))
    features, rows, ages = _sample_windows(model, track)
    unique_rows, inverse = np.unique(rows, return_inverse=True)
    device = next(model.network.parameters()).device
    with torch.inference_mode():
        encodings, _ = model.network.encoder(torch.from_numpy(features[unique_rows]).to(device))
        windows = encodings[torch.from_numpy(inverse.reshape(rows.shape)).to(device)]
        logits = model.network.head(windows, torch.from_numpy(ages).to(device)).label
        scores: Float32Array = logits.mean(0).softmax(0).cpu().numpy()
    return scores


def _sample_windows(model: Model, track: Track) -> tuple[Float32Array, IndexArray, Float32Array]:
    """Sample one window per sampling offset, each spanning all of `track`.

    Returns:
        Features (frames, joints, channels), frame indices (windows, window length), and the age
        in seconds of each of those frames.
    """
    frames = track.compute_features(model.preprocessing)
    window_count = len(_SAMPLING_OFFSETS)
    rows = select_window_rows(
        np.flatnonzero(frames.is_key_frame),
        np.full(window_count, 0),
        np.full(window_count, len(track.times) - 1),
        model.shape.window,
        _SAMPLING_OFFSETS,
    )
    ages = (frames.times[-1] - frames.times[rows]).astype(np.float32)
    return frames.features, rows, ages


def _read_actor_track(source: Source, model: Model) -> Track:
    """Return the track of the person who moves most, or raise if `source` is not a usable clip."""
    validate_body_layout(model)
    info = source.info
    if info.span is None:
        raise KinegraphError(f"{info.name} is live and has no end, so it is not a clip.")
    track = find_actor_track(read_tracks(source, model.layout), Segment(*info.span, ""))
    if (
        track is None
        or not track.compute_features(model.preprocessing).features[..., VISIBILITY].any()
    ):
        raise FileError(info.name, "it shows nobody with at least one complete limb")
    if len(track.times) < _MIN_CLIP_FRAMES:
        raise FileError(
            info.name, f"it has a single frame, but a clip needs at least {_MIN_CLIP_FRAMES}"
        )
    return track
