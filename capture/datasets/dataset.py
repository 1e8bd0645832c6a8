"""A collection of labeled recordings with training and test splits."""

import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

from capture.datasets.protocols import FileAttributes, SplitProtocol, get_protocols
from capture.errors import FileError
from capture.formats.dataset_spec import DatasetSpec
from capture.formats.labels_csv import read_sidecar_labels
from capture.formats.ntu import NTU
from capture.formats.utkinect import UTKINECT
from capture.skeleton.segment import Segment, get_label_key
from capture.source import Source, SourceOptions
from capture.sources.factory import open_source

NO_ACTION = "no action"
"""A derived label: the movement is none of the actions that the dataset's reader looks for."""
UNCERTAIN = "uncertain"
"""A derived label: the movement may be an action that the reader could not locate."""

Split = Literal["train", "test"]
StoredSplits = Mapping[str, Mapping[Split, Collection[Path]]]
"""The files of each split, by protocol name."""


@dataclass(frozen=True)
class Dataset:
    """The recordings under a directory.

    Attributes:
        root: The directory.
        files: The path of each recording.
        spec: The conventions of a public dataset, or None for the user's own recordings.
        options: The options with which each recording is opened.
        stored_splits: The protocols that the dataset defines in its own files.
    """

    _default_protocol: ClassVar[str | None] = None
    """Takes precedence over the first of the dataset's protocols."""

    root: Path
    files: tuple[Path, ...]
    spec: DatasetSpec | None
    options: SourceOptions
    stored_splits: StoredSplits = field(default_factory=dict, kw_only=True, repr=False)
    _labels_by_key: dict[str, str] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def name(self) -> str:
        """The title of a public dataset, or else the name of the directory."""
        return self.spec.title if self.spec else self.root.resolve().name

    @property
    def unlabeled_action(self) -> str | None:
        """An action that also occurs between the labeled segments, without a label."""
        return "walk" if self.spec is UTKINECT else None

    @property
    def mutual_actions(self) -> set[str]:
        """The two-person actions that occur in the file names of a public dataset."""
        if self.spec is None or not self.spec.mutual_action_ids:
            return set()
        action_ids = {self._get_attributes(path).get("action") for path in self.files}
        return {self.spec.actions[i] for i in self.spec.mutual_action_ids if i in action_ids}

    def get_action_points(self, path: Path) -> tuple[float, ...] | None:
        """Return one annotated instant per label of a recording, if the dataset has them."""
        return None

    def resolve_protocol(self, protocol: str | None) -> str:
        """Return the canonical name of `protocol`, or that of the default protocol for None."""
        protocols = [*get_protocols(self.spec), *self.stored_splits]
        if self.stored_splits and self.spec is None:
            protocols = [*self.stored_splits, "all"]
        name = (protocol or self._default_protocol or protocols[0]).lower().replace("_", "-")
        if name not in protocols:
            raise FileError(
                self.root, f"it has no protocol {protocol!r}; choose from {', '.join(protocols)}"
            )
        return name

    def list_split_files(self, split: Split, protocol: str | None = None) -> list[Path]:
        """List the files that `protocol` assigns to `split`."""
        name = self.resolve_protocol(protocol)
        if name in self.stored_splits:
            split_files = set(self.stored_splits[name][split])
            return [path for path in self.files if path in split_files]
        split_protocol = get_protocols(self.spec)[name]
        if split_protocol.is_training is None:
            return list(self.files)
        return self._select_split_files(split, split_protocol)

    def _select_split_files(self, split: Split, protocol: SplitProtocol) -> list[Path]:
        """List the files of `split` under a `protocol` that separates training from testing."""
        assert protocol.is_training is not None
        return [
            path
            for path in self.files
            if protocol.is_included(attributes := self._get_attributes(path))
            and protocol.is_training(attributes) == (split == "train")
        ]

    def _get_attributes(self, path: Path) -> FileAttributes:
        if self.spec:
            return self.spec.parse_path(path.absolute()) or {}
        with self.open_file(path) as source:
            if not source.info.subject.isdecimal():
                raise FileError(path, "it has no subject number, which this protocol requires")
            return {"subject": int(source.info.subject)}

    def open_file(self, path: Path) -> Source:
        """Open one of `files`.

        A recording without labels is labeled as a whole: with the action in its filename in a
        public dataset, and otherwise with the name of its top-level subdirectory if that names an
        action. Labels that differ only in Unicode form or case get their first spelling.
        """
        source = self._open_labeled_source(path)
        source.info = replace(source.info, labels=tuple(map(self._unify_label, source.info.labels)))
        return source

    def _open_labeled_source(self, path: Path) -> Source:
        if self.spec is None:
            source = open_source(path, self.options)
            label = None if source.info.labels else self._get_directory_label(path)
        else:
            mirrored = self.options.mirrored or self.spec.mirrored
            source = open_source(path.absolute(), replace(self.options, mirrored=mirrored))
            attributes = self._get_attributes(path)
            label = self.spec.actions.get(attributes.get("action", 0))
            source.info = replace(source.info, subject=str(attributes["subject"]))
        if label and not source.info.labels and source.info.span:
            source.info = replace(source.info, labels=(Segment(*source.info.span, label),))
        return source

    def _unify_label(self, segment: Segment) -> Segment:
        spelling = unicodedata.normalize("NFC", segment.label)
        label = self._labels_by_key.setdefault(get_label_key(spelling), spelling)
        return replace(segment, label=label)

    def _get_subdirectory(self, path: Path) -> str | None:
        """Return the name of the top-level subdirectory that contains `path`, if any."""
        relative_parts = path.relative_to(self.root).parts
        return relative_parts[0] if len(relative_parts) > 1 else None

    def _get_directory_label(self, path: Path) -> str | None:
        name = self._get_subdirectory(path)
        return (
            name if name and not self.stored_splits and name in self._action_directories else None
        )

    @cached_property
    def _action_directories(self) -> set[str]:
        """The top-level subdirectories that are named after an action, not a person or a day.

        A name that occurs as a label is an action. Any other name is one only if no recording in
        its directory has labels, and most recordings in such other directories have none.
        """
        recordings = [
            (self._get_subdirectory(path), self._read_label_keys(path)) for path in self.files
        ]
        label_keys = {key for _, keys in recordings for key in keys}
        names = {name for name, _ in recordings if name}
        confirmed_names = {name for name in names if get_label_key(name) in label_keys}
        others = [(name, keys) for name, keys in recordings if name and name not in confirmed_names]
        labeled_names = [name for name, keys in others if keys]
        if 2 * len(labeled_names) >= len(others):
            return confirmed_names
        return names - set(labeled_names)

    def _read_label_keys(self, path: Path) -> set[str]:
        """Return the keys of the labels in a session, or in another recording's label file."""
        if path.suffix.lower() == ".kgs":
            with open_source(path, replace(self.options, report=lambda _: None)) as source:
                labels = source.info.labels
        else:
            labels = read_sidecar_labels(path) or ()
        return {get_label_key(segment.label) for segment in labels}

    def iter_sources(self, split: Split, protocol: str | None = None) -> Iterator[Source]:
        """Yield each labeled recording of `split`. It is closed when the iteration advances."""
        return (source for _, source in self.iter_sources_with_paths(split, protocol))

    def iter_sources_with_paths(
        self, split: Split, protocol: str | None = None
    ) -> Iterator[tuple[Path, Source]]:
        """Yield (path, source) for each source of `iter_sources`."""
        for path in self.list_split_files(split, protocol):
            with self.open_file(path) as source:
                if self.spec is NTU and not any(frame.people for frame in source):
                    self.options.report(f"{path} has no skeletons and is skipped.")
                elif source.info.labels:
                    yield path, source
                elif not self.stored_splits and (name := self._get_subdirectory(path)):
                    self.options.report(
                        f"{path} has no labels and is skipped. Its directory name {name!r} is not "
                        "used as a label, because the other recordings have different labels."
                    )
                else:
                    self.options.report(f"{path} has no labels and is skipped.")
