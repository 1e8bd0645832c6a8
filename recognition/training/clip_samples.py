"""Training samples for networks that read whole clips: the selected people of each label."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from capture.datasets.dataset import NO_ACTION, UNCERTAIN, Dataset
from capture.datasets.privacy import PUBLIC_DATASET_TITLES, compute_fingerprint
from capture.errors import KinegraphError
from capture.skeleton.layouts import LAYOUTS, Layout
from capture.source import Source
from recognition.clips.bodies import BODY_COUNT, CONFIDENCE, Bodies, select_bodies
from recognition.model import Model
from recognition.model_description import validate_body_layout
from recognition.networks.clip_config import ClipInput
from recognition.tracks import Track, read_labeled_tracks
from recognition.training.config import PAPER_2D_INPUTS, TrainingSettings
from recognition.training.samples import Sample, SampleStore, unify_labels

_NO_LABELS_MESSAGE = "There is no labeled action to train on."


def read_clip_samples(
    datasets: Sequence[Dataset], settings: TrainingSettings, base: Model | None
) -> tuple[SampleStore, TrainingSettings]:
    """Read one sample per label of each training split. Its track is in the pair layout.

    The layout is that of `base`, or else `settings.joints`. Without `base`, 2D recordings select
    the architecture's 2D input.

    Returns:
        The samples, and `settings` with the selected input.
    """
    clip = settings.shape.clip
    assert clip is not None
    if settings.class_map:
        raise KinegraphError("A network that reads whole clips cannot use class_map.")
    recordings = (
        (dataset.name, str(path), source)
        for dataset in datasets
        for path, source in dataset.iter_sources_with_paths("train", settings.protocol)
    )
    if (first := next(recordings, None)) is None:
        raise KinegraphError(_NO_LABELS_MESSAGE)
    info = first[2].info
    layout = base.layout if base else LAYOUTS.get(settings.joints, info.layout)
    if base:
        validate_body_layout(base)
    elif not info.depth:
        clip = replace(clip, input_name=PAPER_2D_INPUTS.get(clip.input_name, clip.input_name))
    samples = SampleStore(
        unify_labels(
            sample
            for recording in chain([first], recordings)
            for sample in _iter_samples(*recording, layout, clip.input)
        )
    )
    if not len(samples):
        raise KinegraphError(_NO_LABELS_MESSAGE)
    return samples, replace(settings, shape=replace(settings.shape, clip=clip))


def get_bodies(track: Track) -> Bodies:
    """Return the people in the track of a sample from `read_clip_samples`."""
    skeletons = np.dstack([track.joints, track.confidence])
    return Bodies(track.times, np.stack(np.split(skeletons, BODY_COUNT, 1)))


def _iter_samples(
    dataset_name: str, path: str, source: Source, layout: Layout, clip_input: ClipInput
) -> Iterator[Sample]:
    is_public = dataset_name in PUBLIC_DATASET_TITLES
    fingerprint = "" if is_public else compute_fingerprint(source)
    for track in read_labeled_tracks(source, layout):
        for segment, clip in track.iter_clips():
            if is_public and segment.label in (NO_ACTION, UNCERTAIN):
                continue
            times, skeletons = select_bodies(clip, clip_input)
            joints, confidence = np.split(np.concatenate(list(skeletons), 1), [CONFIDENCE], -1)
            pair = Track(
                track.person_id,
                layout.pair_layout,
                track.depth,
                times,
                joints,
                confidence[..., 0],
                (segment,),
            )
            subject = source.info.get_subject(track.person_id)
            yield Sample(pair, dataset_name, subject, True, source=path, fingerprint=fingerprint)
