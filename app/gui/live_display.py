"""Transfers frames and recognition results to the viewports and the panels."""

import math
import time
from collections import Counter
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from app.gui.live.presentation import ZONE_STEP_METERS, PresentationController
from app.gui.live_page import LivePage
from app.gui.menus import ActionHandler, ToggleHandler
from app.gui.state import AppState, Observable
from app.gui.status_bar import StatusBar
from app.rendering.history import ResultHistory
from app.rendering.scene import DisplayFrame, StageLayout
from app.runtime.messages import FrameResult
from app.runtime.pipeline import Pipeline

if TYPE_CHECKING:
    from recognition.model import Model

_RESULT_TIMEOUT_SECONDS = 0.015
_NEXT_FRAME_TIMEOUT_SECONDS = 0.045
_MAX_FRAME_AGE_SECONDS = 0.028  # At 30 fps, painting the panels any later delays the next frame.
_MAX_PANEL_DELAY_SECONDS = 0.1
_PANEL_INTERVAL_SECONDS = 0.025  # The panels need not update at the viewport's frame rate.
_PRESENTING_PANEL_INTERVAL_SECONDS = 0.06


class DisplayController(QObject):
    """Keeps the results of the current source and model, and schedules all painting.

    Attributes:
        history: Recognition results for the current source and model.
        stale_panels: The panels that do not show the latest result yet.
    """

    frame_changed = Signal()
    """The scene has a new frame."""

    def __init__(
        self,
        state: AppState,
        pipeline: Pipeline,
        page: LivePage,
        presentation: PresentationController,
        status_bar: StatusBar,
    ) -> None:
        super().__init__(page)
        self.history = ResultHistory()
        self.stale_panels: set[QWidget] = set()
        self._state = state
        self._pipeline = pipeline
        self._page = page
        self._presentation = presentation
        self._status_bar = status_bar
        self._scene = page.viewport.scene
        self._model: Model | None = None
        self._panel_updates = cycle((self._update_upper_panels, self._update_lower_panels))
        self._panel_due_time = 0.0

        scene_fields: dict[str, Observable[Any]] = {
            "disabled_labels": state.disabled_labels,
            "layer": state.layer_index,
            "show_raw": state.show_raw,
            "show_graph": state.show_graph,
            "show_counts": state.show_counts,
            "mirror": state.mirror,
            "skeleton_only": state.skeleton_only,
        }
        for attribute, field in scene_fields.items():
            field.bind(partial(self._set_scene_option, attribute))
        state.stage_layout.bind(self._set_stage_layout)
        state.detection_settings_changed.connect(self.invalidate_panels)
        state.angle_names.changed.connect(self.invalidate_panels)
        page.viewport.person_clicked.connect(self._focus_person)
        page.gallery.clear_button.clicked.connect(self._clear_counts)
        presentation.changed.connect(self._update_viewports)

    def create_action_handlers(self) -> dict[str, ActionHandler]:
        """Return the handlers of the menu actions for presenting and for people, by id."""
        presentation = self._presentation
        return {
            "full_screen": ToggleHandler(
                presentation.window.isVisible, presentation.set_full_screen
            ),
            "skip_challenge": self._skip_challenge,
            "focus_next_person": self._focus_next_person,
            "lock_person": ToggleHandler(lambda: presentation.is_locked, self._set_lock_enabled),
            "enable_zone": ToggleHandler(lambda: presentation.has_zone, self._set_zone_enabled),
            "shrink_zone": partial(presentation.resize_zone, -ZONE_STEP_METERS),
            "grow_zone": partial(presentation.resize_zone, ZONE_STEP_METERS),
        }

    def set_model(self, model: "Model") -> None:
        """Discard the previous model's results, and show the labels and joints of `model`."""
        self._model = model
        self.reset_history()
        self._scene.graph_layout = model.layout
        self._scene.labels = tuple(model.labels)
        self._page.side_panel.graph_panel.set_joint_names(model.layout.joints)

    def reset_history(self) -> None:
        """Discard all results."""
        self.history = ResultHistory()
        self._update_event_counts()

    def add_result(self, result: FrameResult) -> None:
        """Record the result of one frame. `paint_when_due` shows it."""
        scheduled = result.scheduled
        previous_tally = self.history.tally
        self.history.add_update(result.update, scheduled.run_id, scheduled.due_time, result.latency)
        self._page.measurement.add_frame(scheduled)
        if result.update.events or self.history.tally is not previous_tally:  # A seek replaces it.
            self._update_event_counts()
            self._page.gallery.mark_detected(event.label for event in result.update.events)

    def show_hint(self, hint: str) -> None:
        """Set the text that the viewports show while there is no frame."""
        self._set_scene_option("hint", hint)

    def invalidate_panels(self) -> None:
        """Update the side panel and the timeline when they are next due."""
        self.stale_panels = {self._page.side_panel, self._page.timeline}

    def paint_when_due(self) -> None:
        """Paint a new frame or result, then update half of the panels if they are due.

        So that one paint shows both, a frame waits up to `_RESULT_TIMEOUT_SECONDS` for its result,
        and a later result waits up to `_NEXT_FRAME_TIMEOUT_SECONDS` for the next frame.
        The panels are updated right after a paint, in the gap before the next frame. Without a
        gap, they are updated less often, so that a slow machine drops no frames.
        In full screen the audience's view has priority: the main viewport counts as a panel, the
        panels are updated less often, and none is updated while it is covered.
        """
        scene = self._scene
        display_frame = self._pipeline.display_frame
        now = time.perf_counter()
        due_time = display_frame.scheduled.due_time if display_frame else -math.inf
        is_new_frame = display_frame is not scene.display_frame
        has_result = self.history.arrival_time >= due_time
        if is_new_frame and not has_result and now - due_time < _RESULT_TIMEOUT_SECONDS:
            return
        is_frame_overdue = now - due_time >= _NEXT_FRAME_TIMEOUT_SECONDS
        if is_new_frame or (is_frame_overdue and scene.readings is not self.history.readings):
            self._paint_scene(display_frame)
            has_gap = time.perf_counter() - due_time < _MAX_FRAME_AGE_SECONDS
        else:
            has_gap = is_frame_overdue
        if now >= self._panel_due_time + (0 if has_gap else _MAX_PANEL_DELAY_SECONDS):
            is_presenting = self._presentation.window.isVisible()
            self._panel_due_time = now + (
                _PRESENTING_PANEL_INTERVAL_SECONDS if is_presenting else _PANEL_INTERVAL_SECONDS
            )
            self._update_next_panels()

    # User actions

    def _set_scene_option(self, attribute: str, value: object) -> None:
        setattr(self._scene, attribute, value)
        self._update_viewports()

    def _set_stage_layout(self, name: str) -> None:
        self._scene.stage_layout = StageLayout(name)
        self._show_results()

    def _skip_challenge(self) -> None:
        if self._scene.stage_layout is StageLayout.CHALLENGE:
            self._scene.skip_challenge()
            self._update_viewports()

    def _clear_counts(self) -> None:
        self.history.clear_counts()
        self._update_event_counts()
        self._show_results()

    def _focus_next_person(self) -> None:
        if person_ids := sorted(self.history.readings):
            current_id = self.history.focused_person_id or 0
            later_ids = (person_id for person_id in person_ids if person_id > current_id)
            self._focus_person(next(later_ids, person_ids[0]))

    def _focus_person(self, person_id: int) -> None:
        self.history.focused_person_id = person_id
        self._show_results()
        self.invalidate_panels()

    def _set_lock_enabled(self, enabled: bool) -> None:
        self._presentation.lock_person(self.history.focused_person_id if enabled else None)

    def _set_zone_enabled(self, enabled: bool) -> None:
        reading = self.history.focused_reading
        self._presentation.set_zone(enabled, reading.person if reading else None)

    # Widget updates

    def _update_event_counts(self) -> None:
        counts = Counter[str]()
        for total in self.history.tally.totals():
            if total.events:
                counts[total.label] += total.events
        self._state.event_counts.set_value(counts)

    def _show_results(self) -> None:
        self._scene.set_results(self.history)
        self._update_viewports()

    def _paint_scene(self, display_frame: DisplayFrame | None) -> None:
        scene = self._scene
        scene.set_results(self.history)
        if display_frame is not scene.display_frame:
            scene.set_display_frame(display_frame)
            self._status_bar.count_frame()
            self.frame_changed.emit()
        window = self._presentation.window
        (window if window.isVisible() else self._page.viewport).repaint()
        self.invalidate_panels()

    def _update_viewports(self) -> None:
        self._page.viewport.update()
        self._presentation.window.update()

    def _update_next_panels(self) -> None:
        self._page.workspace.recording_controller.update_overlay()
        if display_frame := self._scene.display_frame:  # Relative seeks need the current time.
            self._page.playback_controls.show_time(display_frame.frame.time)
        if not self._presentation.is_covering_controls:
            next(self._panel_updates)()

    def _update_upper_panels(self) -> None:
        page = self._page
        page.gallery.advance_animation()
        if self._model is None:
            return
        # Without graph layers, the timeline shows the inspector's temporal attention.
        if page.inspector.isVisible() or not self._state.layer_count:
            page.inspector.poll_results(self.history.focused_person_id)
        if page.side_panel in self.stale_panels:
            self.stale_panels.remove(page.side_panel)
            page.side_panel.show_reading(self.history.focused_reading, self._model)

    def _update_lower_panels(self) -> None:
        page = self._page
        if self._presentation.window.isVisible():
            page.viewport.update()
        filter_width = self._pipeline.preprocessing.filter_width
        self._status_bar.show_timing(self.history.latencies, filter_width)
        display_frame = self._scene.display_frame
        frame_time = display_frame.frame.time if display_frame else None
        if page.timeline in self.stale_panels and (worker := self._pipeline.source_worker):
            self.stale_panels.remove(page.timeline)
            page.timeline.shows_all_people = not self._state.angle_names.value
            page.timeline.show_history(frame_time, worker.replay.source.info, self.history)
