"""The reader of session files (.kgs): raw frames and labels in one SQLite database."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from capture.errors import FormatError, wrap_file_errors
from capture.formats.session_database import (
    APPLICATION_ID,
    BLOB_DTYPE,
    FORMAT_VERSION,
    VIDEO_LINK_KEY,
    connect_database,
    has_conflicting_sidecar,
    read_new_sidecar_labels,
    read_stored_labels,
    read_track_edits,
)
from capture.skeleton.frame import Float64Array, Frame, Person
from capture.skeleton.layouts import LAYOUTS
from capture.source import Source, SourceInfo, SourceOptions

_FRAMES_PER_QUERY = 256
_FRAMES_QUERY = """
SELECT time, floor, person, joints, confidence, pixels, orientations, details
FROM (SELECT * FROM frames WHERE time >= ? ORDER BY time LIMIT ?) AS selected
LEFT JOIN people ON people.frame = selected.id ORDER BY time, people.rowid
"""


@dataclass(frozen=True)
class VideoLink:
    """The video file from which a session was imported.

    Attributes:
        path: Its absolute path.
        byte_count: Its size, which distinguishes it from another file of that name.
        fps: The frame rate that overrode the file's during the import, or None.
    """

    path: str
    byte_count: int
    fps: float | None = None

    @property
    def file_name(self) -> str:
        """The last component of `path`, which may come from another operating system."""
        return PureWindowsPath(self.path).name


def get_video_path(session_path: Path) -> Path:
    """Return the path of a session's optional video file."""
    return session_path.with_name(f"{session_path.name}.mp4")


def _decode_video_link(data: dict[str, Any]) -> VideoLink:
    fps = float(data["fps"]) if data["fps"] else None
    return VideoLink(str(data["path"]), int(data["byte_count"]), fps)


class Session(Source):
    """A session file, whose frames are read lazily.

    A session without stored labels has those of its sidecar labels CSV. Stored labels take
    precedence, and a sidecar with other labels is then reported.

    Args:
        path: The session file.
        options: Supplies `report`.
        use_sidecar: If False, only the session file is read.

    Attributes:
        track_edits: The corrections that `frames` applies to the stored person IDs.
        video_link: The video from which the session was imported, or None.
    """

    def __init__(
        self, path: Path, options: SourceOptions | None = None, *, use_sidecar: bool = True
    ) -> None:
        self._path = path
        with self._wrap_read_errors():
            self._connection = connect_database(path)
            try:
                self.info = self._read_info()
                if use_sidecar:
                    self._apply_sidecar((options or SourceOptions()).report)
            except BaseException:
                self._connection.close()
                raise

    @contextmanager
    def _wrap_read_errors(self) -> Iterator[None]:
        with wrap_file_errors(self._path):
            try:
                yield
            except (sqlite3.Error, KeyError, TypeError, ValueError) as error:
                raise FormatError(f"it is damaged, or not a session ({error})") from error

    def _query_scalar(self, query: str) -> Any:
        return self._connection.execute(query).fetchone()[0]

    def _read_info(self) -> SourceInfo:
        if self._query_scalar("PRAGMA application_id") != APPLICATION_ID:
            raise FormatError("it is not a Kinegraph session")
        if self._query_scalar("PRAGMA user_version") > FORMAT_VERSION:
            raise FormatError("it was saved by a newer Kinegraph; upgrade to open it")
        metadata_rows = self._connection.execute("SELECT key, value FROM about")
        metadata = {key: json.loads(value) for key, value in metadata_rows}
        self.track_edits = read_track_edits(self._connection)
        link_data = metadata.get(VIDEO_LINK_KEY)
        self.video_link = _decode_video_link(link_data) if link_data else None
        first_time = self._query_scalar("SELECT min(time) FROM frames")
        last_time = self._query_scalar("SELECT max(time) FROM frames")
        return SourceInfo(
            name=self._path.name,
            description=metadata["source"],
            layout=LAYOUTS[metadata["layout"]],
            depth=metadata["depth"],
            span=(first_time or 0.0, last_time or 0.0),
            labels=read_stored_labels(self._connection),
            subject=metadata["subject"],
            notes=metadata.get("notes", ""),
            track_subjects=self.track_edits.subjects,
        )

    def _apply_sidecar(self, report: Callable[[str], None]) -> None:
        if not self.info.labels:
            labels = read_new_sidecar_labels(self._connection, self._path)
            self.info = replace(self.info, labels=labels)
        elif has_conflicting_sidecar(self._connection, self._path):
            report(
                f"The label file beside {self._path.name} is not used, because the session "
                "contains other labels; edit those, or rename one of the files."
            )

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        """Yield the frames at or after `start` seconds."""
        while frames := self._read_frame_batch(start):
            yield from frames
            start = float(np.nextafter(frames[-1].time, np.inf))

    def read_frame_times(self) -> Float64Array:
        """Return the time of every frame."""
        with self._wrap_read_errors():
            rows = self._connection.execute("SELECT time FROM frames ORDER BY time")
            return np.fromiter(map(itemgetter(0), rows), np.float64)

    def get_time_at_offset(self, time: float, frame_offset: int) -> float:
        """Return the time of the frame that is `frame_offset` frames after `time` seconds.

        A negative `frame_offset` counts backward. The result is clamped to the session's frames.
        """
        condition = "> ? ORDER BY time" if frame_offset > 0 else "< ? ORDER BY time DESC"
        query = f"SELECT time FROM frames WHERE time {condition} LIMIT ?"
        with self._wrap_read_errors():
            rows = self._connection.execute(query, (time, abs(frame_offset))).fetchall()
        return float(rows[-1][0]) if rows else time

    def find_unused_person_id(self) -> int:
        """Return an ID above that of every stored or reassigned person and of every label."""
        with self._wrap_read_errors():
            used_ids = [self._query_scalar("SELECT max(person) FROM people")]
        used_ids += [label.person for label in self.info.labels]
        for reassignment in self.track_edits.reassignments:
            used_ids += reassignment.new_ids.values()
        return 1 + max(int(person_id or 0) for person_id in used_ids)

    def _read_frame_batch(self, start: float) -> list[Frame]:
        with self._wrap_read_errors():
            rows = self._connection.execute(_FRAMES_QUERY, (start, _FRAMES_PER_QUERY)).fetchall()
            return [self._decode_frame(list(group)) for _, group in groupby(rows, itemgetter(0))]

    def _decode_frame(self, rows: list[Any]) -> Frame:
        """Decode the `_FRAMES_QUERY` rows of one frame."""
        time, floor_json = rows[0][:2]
        joint_count = len(self.info.layout)
        stored_people = [
            Person(
                person_id,
                np.frombuffer(joints, BLOB_DTYPE).reshape(joint_count, 3),
                np.frombuffer(confidence, BLOB_DTYPE).reshape(joint_count),
                pixels and np.frombuffer(pixels, BLOB_DTYPE).reshape(joint_count, 2),
                orientations and np.frombuffer(orientations, BLOB_DTYPE).reshape(joint_count, 4),
                json.loads(details) if details else {},
            )
            for _, _, person_id, joints, confidence, pixels, orientations, details in rows
            if person_id is not None
        ]
        people = self.track_edits.apply_to_people(time, tuple(stored_people))
        floor = tuple(json.loads(floor_json)) if floor_json else None
        return Frame(time, people, self.info.layout, self.info.depth, floor=floor)

    def close(self) -> None:
        """Close the database."""
        self._connection.close()
