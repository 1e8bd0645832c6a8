"""The examples of taught actions, reduced to what template matching needs.

Only the functions that run a network import torch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from capture.skeleton.frame import Float32Array
from capture.skeleton.layouts import Layout
from recognition.networks.config import NetworkShape
from recognition.preprocessing.bone_directions import POSE_SHAPE
from recognition.preprocessing.motion_samples import KINEMATIC_FEATURE_COUNT, MotionResampler
from recognition.preprocessing.normalization import CHANNEL_COUNT
from recognition.preprocessing.pipeline import FrameFeatures
from recognition.preprocessing.settings import Preprocessing
from recognition.tracks import Track

if TYPE_CHECKING:
    from recognition.networks.base import Network

_MIN_SAMPLE_COUNT = 4


@dataclass(frozen=True, eq=False)
class Example:
    """The motion samples of one clip. They contain no position, body size or timestamp.

    For a held pose, the samples are instead the directions of the bones, of shape `POSE_SHAPE`.

    Attributes:
        clip_label: The action.
        samples_2d: The samples without the z axis, shape (samples, features).
        samples_3d: The samples with the z axis. None if the clip has no depth.
    """

    clip_label: str
    samples_2d: Float32Array
    samples_3d: Float32Array | None

    @property
    def is_pose(self) -> bool:
        """Whether the action is a held pose rather than a movement."""
        return bool(self.samples_2d.shape == POSE_SHAPE)

    @property
    def has_motion(self) -> bool:
        """Whether a movement has enough samples to be matched."""
        return len(self.samples_2d) >= _MIN_SAMPLE_COUNT

    def get_samples(self, use_depth: bool) -> Float32Array:
        """Return `samples_3d` if `use_depth` and they exist, and otherwise `samples_2d`."""
        return self.samples_3d if use_depth and self.samples_3d is not None else self.samples_2d


def create_example(clip: Track, network: Network, preprocessing: Preprocessing) -> Example:
    """Reduce `clip` to an example, which is valid only with the same `network`."""
    samples_2d = compute_motion_samples(clip, network, preprocessing, use_depth=False)
    if not clip.depth:
        return Example(clip.clip_label, samples_2d, None)
    samples_3d = compute_motion_samples(clip, network, preprocessing, use_depth=True)
    return Example(clip.clip_label, samples_2d, samples_3d)


def validate_examples(examples: Sequence[Example], shape: NetworkShape, layout: Layout) -> None:
    """Raise `ValueError` if an example is empty, or its features do not fit the network."""
    encoding_width = shape.frame if shape.spec.caches_frames else len(layout) * CHANNEL_COUNT
    feature_count = KINEMATIC_FEATURE_COUNT + encoding_width
    for index, example in enumerate(examples):
        if example.is_pose and example.get_samples(use_depth=True).shape == POSE_SHAPE:
            continue
        for samples in (example.get_samples(use_depth=False), example.get_samples(use_depth=True)):
            if samples.shape[1:] != (feature_count,) or not len(samples):
                raise ValueError(
                    f"Example {index} has shape {samples.shape}, expected (n, {feature_count})."
                )


def compute_motion_samples(
    track: Track, network: Network, preprocessing: Preprocessing, use_depth: bool
) -> Float32Array:
    """Return the motion samples of a whole `track`, shape (samples, features)."""
    frames = track.compute_features(preprocessing)
    resampler = MotionResampler(track.layout, use_depth)
    _, samples = resampler.resample_frames(frames, encode_sampled_frames(network, frames))
    return samples


def encode_sampled_frames(network: Network, frames: FrameFeatures) -> Float32Array:
    """Return encodings (frames, width), which are zero where `MotionResampler` needs none."""
    import torch

    # A sample lies between a key frame and its predecessor. The next batch may start with one.
    is_used = frames.is_key_frame | np.append(frames.is_key_frame[1:], True)
    features = torch.from_numpy(frames.features[is_used]).to(next(network.parameters()).device)
    with torch.inference_mode():
        used_encodings = network.encoder(features)[0].cpu().numpy()
    encodings = np.zeros((len(is_used), used_encodings.shape[1]), np.float32)
    encodings[is_used] = used_encodings
    return encodings
