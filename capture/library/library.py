"""A directory of sessions."""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path

import platformdirs
from send2trash import send2trash

from capture.errors import FileError, KinegraphError, wrap_file_errors
from capture.files import TEMPORARY_SUFFIX, atomic_write, get_journal_path, remove_abandoned_files
from capture.formats.labels_csv import LABELS_SUFFIXES, get_labels_path
from capture.formats.registry import SUFFIXES, is_video_file
from capture.formats.session import Session, VideoLink, get_video_path
from capture.formats.session_writer import SessionWriter
from capture.library.recorder import record
from capture.library.recovery import move_to_recovery_directory
from capture.skeleton.segment import Segment, get_label_key, unify_label_spellings
from capture.source import Source, SourceInfo, SourceOptions
from capture.sources.factory import open_source
from capture.sources.wrappers import ProgressSource

logger = logging.getLogger(__name__)

_INVALID_FILENAME_CHARACTERS = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_MAX_STEM_LENGTH = 60
_SESSION_PATTERN = "[!.]*.[kK][gG][sS]"
_TIMESTAMP_RESOLUTION_SECONDS = 3  # On FAT, writes up to 2 s apart can have one timestamp.


@dataclass(frozen=True)
class SessionEntry:
    """The path and metadata of a session, without its frames."""

    path: Path
    info: SourceInfo

    @property
    def duration_seconds(self) -> float:
        """The time from the first frame to the last."""
        start, end = self.info.span or (0, 0)
        return end - start

    @property
    def label_counts(self) -> Counter[str]:
        """The number of segments of each action."""
        return Counter(segment.label for segment in self.info.labels)

    def matches_query(self, query: str) -> bool:
        """Return whether every word of `query` occurs in the name, subjects, notes or actions."""
        fields = [self.path.stem, *self.info.subjects, self.info.notes, *self.label_counts]
        text = " ".join(fields).casefold()
        return all(word in text for word in query.casefold().split())


def get_subject_key(subject: str) -> str:
    """Return a key that is equal for names that differ only in case, Unicode form or padding."""
    return get_label_key(subject.strip())


def list_subjects(entries: Iterable[SessionEntry]) -> list[str]:
    """Return the sorted subjects of `entries` and of their tracks, in one spelling each."""
    subjects = sorted(subject for entry in entries for subject in entry.info.subjects)
    return sorted({get_subject_key(subject): subject for subject in reversed(subjects)}.values())


def _read_file_version(path: Path) -> Hashable:
    """Return a value that differs for any other file, and after any change of this one."""
    with suppress(OSError):
        status = path.stat()
        if abs(time.time() - status.st_mtime) > _TIMESTAMP_RESOLUTION_SECONDS:
            return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return object()


def _read_entry(path: Path, use_sidecar: bool) -> SessionEntry:
    with Session(path, use_sidecar=use_sidecar) as session:
        return SessionEntry(path, session.info)


def _read_subject_keys(path: Path) -> set[str]:
    """Return the subjects of the session and of all its tracks. A deleted track is still stored."""
    with Session(path, use_sidecar=False) as session:
        subjects = (session.info.subject, *session.track_edits.names.values())
        return set(map(get_subject_key, subjects))


def _select_action(labels: Iterable[Segment], action: str) -> list[Segment]:
    """Return the labels of `action`, in any letter case and Unicode form."""
    key = get_label_key(action)
    return [segment for segment in labels if get_label_key(segment.label) == key]


def unify_action_spellings(entries: Sequence[SessionEntry]) -> list[SessionEntry]:
    """Return `entries` with one spelling of each action."""
    spellings = unify_label_spellings(label for entry in entries for label in entry.label_counts)
    if all(label == spelling for label, spelling in spellings.items()):
        return list(entries)
    unified_entries = []
    for entry in entries:
        labels = tuple(replace(old, label=spellings[old.label]) for old in entry.info.labels)
        unified_entries.append(replace(entry, info=replace(entry.info, labels=labels)))
    return unified_entries


def _rename_action(path: Path, old: str, new: str) -> int:
    """Rename the action `old` in one transaction, and return the number of labels."""
    with SessionWriter(path) as writer:
        labels = _select_action(writer.begin_label_edit(), old)
        writer.replace_labels(labels, [replace(segment, label=new) for segment in labels])
    return len(labels)


def _list_session_files(path: Path) -> list[Path]:
    """List the session and its video, journal and, unless they are shared, label files."""
    paths = [path, get_video_path(path), get_journal_path(path)]
    other_suffixes = {"", *SUFFIXES, *map(str.upper, SUFFIXES)} - {".kgs", ".KGS"}
    if not any(path.with_suffix(suffix).exists() for suffix in other_suffixes):
        paths += [path.with_name(path.stem + suffix) for suffix in LABELS_SUFFIXES]
    return list(filter(Path.exists, paths))


def _trash_files(paths: Sequence[Path]) -> None:
    """Move all of `paths` to the trash, or raise `FileError` if one of them cannot be moved."""
    for path in paths:
        with wrap_file_errors(path):
            path.rename(path)  # On Windows, this fails if a program has the file open.
    for index, path in enumerate(paths):
        try:
            send2trash(path)
        except OSError:  # Network and removable drives may have no trash.
            directory = move_to_recovery_directory(paths[index:])
            try:
                send2trash(directory)
            except OSError:
                logger.warning("There is no trash, so the deleted files are in %s.", directory)
            return


def _raise_if_incomplete(summary: str, error_messages: Sequence[str]) -> None:
    if error_messages:
        raise KinegraphError(f"{summary}, but skipped {' Also skipped '.join(error_messages)}")


class Library:
    """The sessions in one directory.

    Args:
        folder: The directory. The default is Kinegraph in the user's documents directory.
    """

    def __init__(self, folder: str | PathLike[str] | None = None) -> None:
        self.directory = Path(folder or platformdirs.user_documents_path() / "Kinegraph")
        self._cached_entries: dict[Hashable, SessionEntry] = {}  # By `_read_file_version`.
        self._labels_version: frozenset[Hashable] = frozenset()

    def entries(self, on_error: Callable[[str], None] | None = None) -> list[SessionEntry]:
        """List all sessions, sorted by filename, with one spelling of each action.

        A session is read again only if it, or any label file, has changed since the last call.

        Args:
            on_error: Receives the error message of each unreadable session, which is then
                skipped. If it is None, the `FileError` is raised.
        """
        remove_abandoned_files()
        paths = sorted(self.directory.glob("*"))
        label_paths = [path for path in paths if path.name.lower().endswith(LABELS_SUFFIXES)]
        labels_version = frozenset(map(_read_file_version, label_paths))
        cached_entries = self._cached_entries if labels_version == self._labels_version else {}
        entries = {}
        for path in filter(lambda path: fnmatchcase(path.name, _SESSION_PATTERN), paths):
            key = _read_file_version(path)
            try:
                entries[key] = cached_entries.get(key) or _read_entry(path, bool(label_paths))
            except FileError as error:
                if on_error is None:
                    raise
                on_error(str(error))
        self._cached_entries = entries
        self._labels_version = labels_version
        return unify_action_spellings(list(entries.values()))

    def create_unique_path(
        self,
        suffix: str = ".kgs",
        name: str = "",
        is_reserved: Callable[[Path], bool] = lambda _: False,
    ) -> Path:
        """Return an unused path in the library, and create the directory if necessary.

        Args:
            suffix: The file extension.
            name: The stem. The default is a timestamp, which contains no personal data.
            is_reserved: Returns True for a path to avoid although it does not exist.
        """
        with wrap_file_errors(self.directory):
            self.directory.mkdir(parents=True, exist_ok=True)
        stem = _INVALID_FILENAME_CHARACTERS.sub("_", name)[:_MAX_STEM_LENGTH].strip(". ")
        stem = stem or f"{datetime.now():%Y-%m-%d %H.%M.%S}"
        path = self.directory / f"{stem}{suffix}"
        copy_number = 1
        while is_reserved(path) or any(
            map(Path.exists, (path, get_video_path(path), get_labels_path(path)))
        ):
            copy_number += 1
            path = self.directory / f"{stem} ({copy_number}){suffix}"
        return path

    def add(self, source: Source, subject: str = "") -> Path:
        """Copy the skeletons and labels of `source` into a new session, and return its path.

        Args:
            source: A finite source. It is not modified.
            subject: Overrides the source's subject, unless it is empty.
        """
        return self._create_session(source, subject, None)

    def import_file(
        self,
        file: str | PathLike[str],
        options: SourceOptions | None = None,
        subject: str = "",
        on_progress: Callable[[float], None] = lambda _: None,
        session_path: Path | None = None,
    ) -> Path:
        """Add a recording as in `add`. A video is not copied, but stays linked to the session.

        Args:
            file: A video, a skeleton file, or a directory of images or of OpenPose JSON.
            options: How to read it.
            subject: Overrides the file's subject, unless it is empty.
            on_progress: Receives the fraction that has been read, once per frame. An exception
                from it cancels the import, which then leaves no file.
            session_path: A result of `create_unique_path`, for imports that run concurrently.
        """
        path = Path(file)
        with open_source(path, options) as source:
            link = None
            with wrap_file_errors(path):
                if path.is_file() and is_video_file(path):
                    fps = options.fps if options else None
                    link = VideoLink(str(path.absolute()), path.stat().st_size, fps)
            monitored_source = ProgressSource(source, on_progress)
            return self._create_session(monitored_source, subject, link, session_path)

    def _create_session(
        self, source: Source, subject: str, link: VideoLink | None, path: Path | None = None
    ) -> Path:
        if source.info.span is None:
            raise KinegraphError(f"{source.info.name} is live; record it instead.")
        path = path or self.create_unique_path(name=Path(source.info.name).stem)
        with atomic_write(path) as temporary_path:
            record(source, temporary_path, subject)
            if link:
                with SessionWriter(temporary_path) as writer:
                    writer.set_video_link(link)
        return path

    def relabel(self, old: str, new: str) -> int:
        """Rename the action `old` to `new` in every session, and return the number of labels.

        Raises:
            KinegraphError: Sessions could not be read or written. All others are relabeled.
        """
        new = new.strip()
        if not new:
            raise KinegraphError("An action's name must not be empty.")
        error_messages: list[str] = []
        label_count = 0
        for entry in self.entries(error_messages.append):
            if _select_action(entry.info.labels, old):
                try:
                    label_count += _rename_action(entry.path, old, new)
                except FileError as error:
                    error_messages.append(str(error))
        _raise_if_incomplete(f"Renamed {label_count} labels", error_messages)
        if not label_count:
            raise KinegraphError(f"No session has the action {old!r}.")
        return label_count

    def remove(self, paths: Iterable[Path]) -> None:
        """Move the sessions at `paths` to the system trash, each with its video and labels CSV.

        Raises:
            KinegraphError: Sessions could not be moved. They keep all their files, and all other
                sessions are moved.
        """
        self._remove_sessions(paths, [])

    def remove_subject(self, subject: str) -> list[Path]:
        """Move all sessions of `subject` (in any case) to the trash, and return their paths.

        A session in which `subject` has one of several tracks is moved as a whole.

        Raises:
            KinegraphError: Sessions could not be read or moved. All others are moved.
        """
        subject_key = get_subject_key(subject)
        if not subject_key:
            raise KinegraphError("The subject's name must not be empty.")
        remove_abandoned_files()
        # An import that was killed on another computer or account is in no local registry.
        patterns = (_SESSION_PATTERN, f".*{TEMPORARY_SUFFIX}")
        paths = []
        error_messages = []
        for path in sorted(path for pattern in patterns for path in self.directory.glob(pattern)):
            try:
                if subject_key in _read_subject_keys(path):
                    paths.append(path)
            except FileError as error:
                if path.suffix != TEMPORARY_SUFFIX:  # Other formats have temporary files too.
                    error_messages.append(str(error))
        self._remove_sessions(paths, error_messages)
        if not paths:
            raise KinegraphError(f"No session has the subject {subject!r}.")
        return paths

    def _remove_sessions(self, paths: Iterable[Path], error_messages: list[str]) -> None:
        """Remove every session that can be moved, then raise if there are `error_messages`."""
        removed_count = 0
        for path in paths:
            try:
                _trash_files(_list_session_files(Path(path)))
                removed_count += 1
            except FileError as error:
                error_messages.append(str(error))
        _raise_if_incomplete(f"Moved {removed_count} sessions to the trash", error_messages)
