"""Training samples: labeled tracks, read from datasets into a disk-backed store."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from capture.datasets.dataset import NO_ACTION, UNCERTAIN, Dataset
from capture.datasets.privacy import PUBLIC_DATASET_TITLES, compute_fingerprint
from capture.errors import FileError, KinegraphError
from capture.files import DiskBackedArray
from capture.skeleton.layouts import LAYOUTS, Layout
from capture.skeleton.segment import Segment, get_label_key
from recognition.preprocessing.settings import Preprocessing
from recognition.tracks import Track, read_labeled_tracks, trim_to_motion
from recognition.training.class_map import BACKGROUND, EXCLUDED, ClassMap
from recognition.training.config import TrainingSettings

logger = logging.getLogger(__name__)

_CLIP_TOLERANCE_SECONDS = 0.05
_DERIVED_LABELS = {NO_ACTION: BACKGROUND, UNCERTAIN: EXCLUDED}


@dataclass(frozen=True, eq=False)
class Sample:
    """A labeled track and its origin."""

    track: Track
    dataset: str
    subject: str
    is_clip: bool
    """Whether the track was trimmed to one action, so that it has no context before or after."""
    has_unlabeled_walking: bool = False
    """Whether the person walks between the labeled segments."""
    source: str = ""
    """Path of the recording."""
    fingerprint: str = ""
    """`compute_fingerprint` of the recording. Empty in a public dataset."""


class SampleStore:
    """An indexable collection of samples of one layout. Large ones are memory-mapped files."""

    layout: Layout

    def __init__(self, samples: Iterable[Sample]) -> None:
        skeletons = DiskBackedArray(np.float32)
        times = DiskBackedArray(np.float64)
        metadata = DiskBackedArray(np.uint8)
        offsets = DiskBackedArray(np.int64)
        for sample in samples:
            track = sample.track
            self.layout = track.layout
            skeletons.append_rows(np.dstack([track.joints, track.confidence]))
            rows = times.append_rows(track.times)
            byte_range = metadata.append_rows(np.frombuffer(_encode_metadata(sample), np.uint8))
            offsets.append_rows([[rows.start, rows.stop, byte_range.start, byte_range.stop]])
        self._skeletons = skeletons.get_array()
        self._times = times.get_array()
        self._metadata = metadata.get_array()
        self._offsets = offsets.get_array()

    @property
    def frame_count(self) -> int:
        """The total number of frames in all samples."""
        return len(self._times)

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Sample:
        start_row, stop_row, start_byte, stop_byte = self._offsets[index].tolist()
        metadata = self._metadata[start_byte:stop_byte].tobytes()
        person_id, depth, segments, origin = json.loads(metadata)
        skeletons = self._skeletons[start_row:stop_row]
        track = Track(
            person_id,
            self.layout,
            depth,
            times=self._times[start_row:stop_row],
            joints=skeletons[..., :3],
            confidence=skeletons[..., 3],
            labels=tuple(Segment(*fields) for fields in segments),
        )
        return Sample(track, *origin)


def _encode_metadata(sample: Sample) -> bytes:
    """Serialize everything in `sample` except its arrays and layout, as JSON."""
    track = sample.track
    segments = [astuple(segment) for segment in track.labels]
    origin = [
        sample.dataset,
        sample.subject,
        sample.is_clip,
        sample.has_unlabeled_walking,
        sample.source,
        sample.fingerprint,
    ]
    return json.dumps([track.person_id, track.depth, segments, origin]).encode()


def count_labels(samples: Iterable[Sample]) -> Counter[str]:
    """Return the number of segments with each label."""
    return Counter(segment.label for sample in samples for segment in sample.track.labels)


def read_samples(
    datasets: Sequence[Dataset], settings: TrainingSettings, class_map: ClassMap | None = None
) -> SampleStore:
    """Read the training split of each dataset. Tracks without a label are skipped."""
    if not datasets:
        raise KinegraphError("No training data was given; pass at least one directory or file.")
    samples = SampleStore(unify_labels(_iter_samples(datasets, settings, class_map)))
    logger.debug("Read %d samples with %d frames", len(samples), samples.frame_count)
    return samples


def _iter_samples(
    datasets: Sequence[Dataset], settings: TrainingSettings, class_map: ClassMap | None
) -> Iterator[Sample]:
    # With native joints, the first recording determines the layout.
    layout: Layout | None = LAYOUTS.get(settings.joints)
    mutual_labels = settings.together or ()
    for dataset in datasets:
        has_samples = False
        has_walking = dataset.unlabeled_action is not None
        for path, source in dataset.iter_sources_with_paths("train", settings.protocol):
            info = source.info
            is_public = dataset.name in PUBLIC_DATASET_TITLES
            fingerprint = "" if is_public else compute_fingerprint(source)
            layout = layout or info.layout
            if settings.joints == "native" and info.layout is not layout:
                raise FileError(
                    info.name,
                    f"its layout is {info.layout.name}, but --joints native needs {layout.name}",
                )
            track_layout = layout.pair_layout if mutual_labels else layout
            for track in read_labeled_tracks(source, track_layout, mutual_labels):
                track = _map_labels(track, class_map, dataset)
                if all(segment.label == EXCLUDED for segment in track.labels):
                    continue
                is_clip = _is_single_action(track)
                if is_clip:
                    track = _trim_clip_segment(track, settings.preprocessing)
                if class_map:
                    # It imports scipy.signal, which is slow.
                    from recognition.training.segment_refinement import refine_segments

                    track = refine_segments(track, class_map.attributes)
                    is_clip = is_clip and len(track.labels) == 1
                has_samples = True
                subject = info.get_subject(track.person_id)
                yield Sample(
                    track, dataset.name, subject, is_clip, has_walking, str(path), fingerprint
                )
        if not has_samples:
            raise FileError(
                dataset.root,
                "it contains no labeled recordings to train on; "
                "put a labels CSV beside each recording, or use one subdirectory per action",
            )


def unify_labels(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Give labels that differ only in case or Unicode form the spelling that came first."""
    spellings: dict[str, str] = {}
    for sample in samples:
        segments = tuple(
            replace(
                segment, label=spellings.setdefault(get_label_key(segment.label), segment.label)
            )
            for segment in sample.track.labels
        )
        yield replace(sample, track=replace(sample.track, labels=segments))


def _map_labels(track: Track, class_map: ClassMap | None, dataset: Dataset) -> Track:
    def map_label(label: str) -> str:
        if class_map:
            return class_map.map_label(dataset.name, label)
        is_derived = dataset.name in PUBLIC_DATASET_TITLES
        return _DERIVED_LABELS.get(label, label) if is_derived else label

    segments = tuple(replace(segment, label=map_label(segment.label)) for segment in track.labels)
    return replace(track, labels=segments)


def _is_single_action(track: Track) -> bool:
    """Return whether `track` has exactly one segment, which spans all of its frames."""
    return bool(
        len(track.labels) == 1
        and track.clip_segment.start <= track.times[0] + _CLIP_TOLERANCE_SECONDS
        and track.clip_segment.end >= track.times[-1] - _CLIP_TOLERANCE_SECONDS
    )


def _trim_clip_segment(clip: Track, preprocessing: Preprocessing) -> Track:
    """Narrow the clip's segment to the interval with motion, if there is one."""
    segment = trim_to_motion(clip.clip_segment, clip, preprocessing) or clip.clip_segment
    return replace(clip, labels=(segment,))
