"""Creates a few-shot model from labeled examples."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike

import numpy as np

from capture.datasets.dataset import NO_ACTION, UNCERTAIN
from capture.datasets.directory import open_dataset
from capture.errors import KinegraphError
from capture.skeleton.segment import get_label_key, unify_label_spellings
from capture.source import SourceOptions
from recognition.examples import Example, create_example
from recognition.few_shot.diagnostics import collect_warnings
from recognition.few_shot.holds import MIN_HOLD_SECONDS, find_hold
from recognition.model import Model, load_model
from recognition.tracks import Track, read_labeled_tracks

logger = logging.getLogger(__name__)

MAX_EXAMPLE_COUNT = 500
MAX_EXAMPLE_SECONDS = 20.0


def teach(
    *data: str | PathLike[str],
    base: Model | None = None,
    keep: bool = False,
    protocol: str | None = None,
    options: SourceOptions | None = None,
    warn: Callable[[str], None] = logger.warning,
) -> Model:
    """Create a model that recognizes the actions labeled in `data`, without training.

    An action is a held pose if most of its examples hold one, and otherwise a movement. The labels
    "no action" and "uncertain" mark no action, and are ignored.

    Args:
        *data: Labeled recordings, or directories of them.
        base: Model whose network encodes the frames. Defaults to the shipped model.
        keep: Whether the result also recognizes the actions of `base`.
        protocol: Split protocol whose training split supplies the examples.
        options: Options for opening the recordings.
        warn: Receives a message for each skipped example, outlier and confusable pair of labels.
    """
    base = base or load_model()
    examples: list[tuple[Track, str]] = []
    provenance = base.provenance
    for path in data:
        dataset = open_dataset(path, options)
        for source in dataset.iter_sources("train", protocol):
            provenance = provenance.add_source(dataset.name, source)
            examples += [
                (clip, f"{source.info.name} at {segment.start:.1f} s")
                for track in read_labeled_tracks(source, base.layout)
                for segment, clip in track.iter_clips()
                if get_label_key(segment.label) not in (NO_ACTION, UNCERTAIN)
            ]
            if len(examples) > MAX_EXAMPLE_COUNT:
                raise KinegraphError(
                    f"Teaching supports up to {MAX_EXAMPLE_COUNT} examples; train a model instead."
                )
    return teach_from_examples(examples, replace(base, provenance=provenance), keep, warn)


def teach_from_examples(
    examples: Sequence[tuple[Track, str]], base: Model, keep: bool, warn: Callable[[str], None]
) -> Model:
    """Like `teach`, from pairs of a single-label clip and a description to use in warnings."""
    existing_labels = base.labels if keep else ()
    spellings = unify_label_spellings(
        [*existing_labels, *(clip.clip_label for clip, _ in examples)]
    )
    accepted = _create_examples(examples, spellings, base, warn)
    if not accepted:
        raise KinegraphError("There is no labelled movement or held pose to teach.")
    inherited = [(example, "an earlier example") for example in base.examples] if keep else []
    all_examples, descriptions = zip(*inherited, *accepted, strict=True)
    model = replace(base, examples=all_examples, reports_trained=keep and base.reports_trained)
    if not keep:
        model = replace(model, aliases={})
    for message in collect_warnings(model, descriptions):
        warn(message)
    return model


def _create_examples(
    examples: Sequence[tuple[Track, str]],
    spellings: Mapping[str, str],
    base: Model,
    warn: Callable[[str], None],
) -> list[tuple[Example, str]]:
    """Reduce each usable clip to an example of the kind that most clips of its label have."""
    clips = []
    for clip, description in examples:
        if np.ptp(clip.times) > MAX_EXAMPLE_SECONDS:
            warn(_format_skip(clip, description, f"it is longer than {MAX_EXAMPLE_SECONDS:g} s"))
        else:
            hold = find_hold(clip, base.preprocessing)
            clips.append((spellings[clip.clip_label], clip, hold, description))
    pose_votes = Counter[str]()
    for label, _, hold, _ in clips:
        pose_votes[label] += 1 if hold else -1

    accepted = []
    for label, clip, hold, description in clips:
        if pose_votes[label] > 0:
            if hold:
                accepted.append((Example(label, hold.pose_2d, hold.pose_3d), description))
                continue
            reason = f"unlike the others, it holds no pose for {MIN_HOLD_SECONDS:g} s"
        else:
            example = create_example(clip, base.network, base.preprocessing)
            if example.has_motion:
                accepted.append((replace(example, clip_label=label), description))
                continue
            reason = "it contains too little motion"
            if hold is None:
                reason += ", and holds no pose other than rest"
        warn(_format_skip(clip, description, reason))
    return accepted


def _format_skip(clip: Track, description: str, reason: str) -> str:
    return f"Skipped the example of {clip.clip_label!r} in {description}: {reason}."
