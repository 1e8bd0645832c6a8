"""The proposed labels of all sessions, the searches that find them, and buttons to review them."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from app.gui.tasks import TaskRunner
from app.gui.widgets import create_button, create_label, create_row
from capture.errors import KinegraphError
from capture.skeleton.segment import Segment
from capture.sources.factory import open_source
from capture.sources.wrappers import Until

if TYPE_CHECKING:
    from recognition.model import Model

_Proposals = dict[Path, list[Segment]]
_Search = Callable[[threading.Event], _Proposals]


class ProposalBar(QWidget):
    """Visible while a search runs or any session has proposals. They are kept only in memory."""

    proposals_replaced = Signal()
    accept_requested = Signal()
    reject_requested = Signal()
    accept_all_requested = Signal()
    session_requested = Signal(object)
    """The path of the session to open."""
    _progress_changed = Signal(str)

    def __init__(self, tasks: TaskRunner) -> None:
        super().__init__()
        self._tasks = tasks
        self._proposals: _Proposals = {}
        self._path: Path | None = None
        self._cancel_event: threading.Event | None = None  # None unless a search runs.
        self.status_label = create_label()
        self.status_label.setMinimumWidth(1)  # A long text must not widen the editor.
        self.accept_button = create_button(
            "Accept", "Make this proposal a label (A)", self.accept_requested.emit
        )
        self.reject_button = create_button(
            "Reject", "Discard this proposal (Del)", self.reject_requested.emit
        )
        self.accept_all_button = create_button(
            "Accept all", "Make this session's proposals labels", self.accept_all_requested.emit
        )
        self.next_button = create_button(
            "Next session", "Open the next session with proposals", self._request_next_session
        )
        self.discard_button = create_button(
            "Discard all", "Stop searching, and discard every proposal", self._discard_and_notify
        )
        self._review_buttons = (self.accept_button, self.reject_button, self.accept_all_button)
        buttons = (*self._review_buttons, self.next_button, self.discard_button)
        layout = create_row(self.status_label, *buttons, parent=self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setStretch(0, 1)
        self._progress_changed.connect(self._show_progress)

    @property
    def proposals(self) -> Sequence[Segment]:
        """The proposals of the open session."""
        return self._proposals.get(self._path, ()) if self._path else ()

    def show_session(self, path: Path | None) -> None:
        """Make `path` the open session."""
        self._path = path
        self._update_widgets()

    def discard_proposals(self, *segments: Segment | None) -> None:
        """Remove `segments` from the proposals of the open session."""
        if self._path:
            discarded = set(segments)
            self._proposals[self._path] = [item for item in self.proposals if item not in discarded]
        self._update_widgets()

    def discard_all(self) -> None:
        """Cancel the search, and remove the proposals of every session."""
        self._proposals = {}
        self.cancel_search()

    def cancel_search(self) -> None:
        """Stop the running search, if any, and ignore its result."""
        if self._cancel_event:
            self._cancel_event.set()
        self._cancel_event = None
        self._update_widgets()

    def propose_labels(self, model: "Model | None") -> None:
        """Replace the open session's proposals with the unlabeled events that `model` detects."""
        path = self._path

        def detect_events(cancel_event: threading.Event) -> _Proposals:
            from recognition.offline.classification import propose

            if path is None or model is None:
                raise KinegraphError("Wait until a model is loaded.")
            with open_source(path) as source:
                return {path: propose(Until(source, None, cancel_event.is_set), model)}

        self._start_search("Looking for actions…", detect_events)

    def find_similar(self, paths: Sequence[Path], action: str) -> None:
        """Replace the proposals of `paths` with the other repetitions of `action`."""
        text = f"Looking for more of {action}…"

        def search_sessions(cancel_event: threading.Event) -> _Proposals:
            from recognition.offline.similar import find_similar

            def report_progress(fraction: float) -> None:
                if cancel_event.is_set():
                    raise CancelledError
                self._progress_changed.emit(f"{text} {fraction:.0%}")

            proposals: _Proposals = {path: [] for path in paths}
            for proposal in find_similar(paths, action, on_progress=report_progress):
                proposals[proposal.path].append(proposal.segment)
            return proposals

        self._start_search(text, search_sessions)

    def _start_search(self, text: str, search: _Search) -> None:
        self.cancel_search()
        cancel_event = self._cancel_event = threading.Event()

        def run_search() -> _Proposals | Exception:
            try:
                return search(cancel_event)
            except Exception as error:  # The bar must leave its searching state in any case.
                return error

        self._update_widgets()
        self._show_progress(text)
        self._tasks.submit_task(run_search, partial(self._finish_search, cancel_event))

    def _finish_search(self, cancel_event: threading.Event, result: _Proposals | Exception) -> None:
        if cancel_event.is_set():
            return
        self.cancel_search()
        if isinstance(result, Exception):
            raise result
        self._proposals.update(result)
        self._update_widgets()
        self.proposals_replaced.emit()
        proposal_count = sum(map(len, result.values()))
        hint = "A accepts one, Del rejects it."
        message = f"Proposals: {proposal_count}. {hint}" if proposal_count else "Nothing was found."
        self._tasks.status_message.emit(message)

    def _show_progress(self, text: str) -> None:
        if self._cancel_event:
            self.status_label.setText(text)

    def _discard_and_notify(self) -> None:
        self.discard_all()
        self.proposals_replaced.emit()

    def _list_other_paths(self) -> list[Path]:
        """List the other sessions that have proposals, starting after the open one."""
        paths = [path for path, items in self._proposals.items() if items and path != self._path]
        return sorted(paths, key=lambda path: (path < (self._path or path), path))

    def _request_next_session(self) -> None:
        self.session_requested.emit(self._list_other_paths()[0])

    def _update_widgets(self) -> None:
        other_count = sum(len(self._proposals[path]) for path in self._list_other_paths())
        if not self._cancel_event:
            self.status_label.setText(
                f"Proposals: {len(self.proposals)} here, {other_count} in other sessions"
            )
        for button in self._review_buttons:
            button.setEnabled(bool(self.proposals))
        self.next_button.setEnabled(other_count > 0)
        self.setVisible(bool(self._cancel_event or self.proposals or other_count))
