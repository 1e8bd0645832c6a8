"""A session's labels on a zoomable time axis, with one lane per person."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QWidget

from app.formatting import format_duration
from app.rendering import theme
from app.rendering.theme import em_to_pixels
from capture.library.motion_curves import MotionCurve
from capture.skeleton.segment import Segment, get_label_key

_MIN_VIEW_SECONDS = 1.0
_MAX_INITIAL_VIEW_SECONDS = 60.0
_AUTO_SCROLL_MARGIN = 0.2  # Fraction of the view left of the playhead after scrolling to it.
_TICK_STEPS_SECONDS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 21600, 86400)
_MIN_TICK_SPACING_EM = 5

_MIN_HEIGHT_EM = 9
_LANE_HEADER_WIDTH_EM = 6.5
_RULER_HEIGHT_EM = 1.8
_RIGHT_MARGIN_EM = 0.6
_BOTTOM_MARGIN_PIXELS = 2
_SEGMENT_HEIGHT_FRACTION = 0.88  # Of the lane height.
_SEGMENT_OPACITY = 0.45  # The motion curve shows through.
_CURVE_OPACITY = 0.55
_FIRST_ACTION_HUE = 200
_ACTION_HUE_STEP = 137  # The golden angle, so that any number of hues stays far apart.
_ACTION_SATURATION = 160
_ACTION_VALUE = 240
_SELECTED_OUTLINE_PIXELS = 3
_MIN_TEXT_WIDTH_PIXELS = 8  # Not even an ellipsis fits in less.

_RESIZE_HANDLE_PIXELS = 6
_MAX_RESIZE_HANDLE_FRACTION = 1 / 3  # Of the segment width, so that short segments can be moved.
_HIT_MARGIN_PIXELS = 2
_DRAG_THRESHOLD_PIXELS = 3
_ZOOM_PER_WHEEL_UNIT = 1.002
_WHEEL_UNITS_PER_VIEW = 1000


class _DragMode(Enum):
    SEEK = auto()
    CREATE = auto()
    MOVE = auto()
    RESIZE_START = auto()
    RESIZE_END = auto()


class _DragState(NamedTuple):
    """The segment and the time (in seconds) under the pointer when the button was pressed."""

    mode: _DragMode
    segment: Segment | None
    start_time: float


class LabelTimeline(QWidget):
    """Displays segments and requests edits by signal; it never modifies a label itself.

    Dragging on the ruler seeks. Dragging on an empty part of a lane creates a label.

    Attributes:
        labels: Stored segments.
        proposals: Segments that a search suggests, drawn with a dashed outline.
        selected_segment: The highlighted label or proposal, if any.
        track_names: The names of the lanes by person ID.
        playhead_time: The position of the playhead in seconds.
    """

    seek_requested = Signal(float)
    segment_clicked = Signal(object)
    """The segment under the pointer, or None."""
    segment_dragged = Signal(object, object)
    """The original segment (None for a new one) and its replacement."""
    view_painted = Signal(float, float, float, float)
    """The first and last visible time in seconds, and their x coordinates."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Labels")
        self.setToolTip("Drag on a lane to label. The curve is how fast that person moves.")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumHeight(em_to_pixels(_MIN_HEIGHT_EM))
        margins_em = (_LANE_HEADER_WIDTH_EM, _RULER_HEIGHT_EM, _RIGHT_MARGIN_EM)
        left, top, right = map(em_to_pixels, margins_em)
        self.setContentsMargins(left, top, right, _BOTTOM_MARGIN_PIXELS)
        self.labels: Sequence[Segment] = ()
        self.proposals: Sequence[Segment] = ()
        self.selected_segment: Segment | None = None
        self.track_names: Mapping[int, str] = {}
        self._motion_curves: Mapping[int, MotionCurve] = {}
        self._action_indices: dict[str, int] = {}
        self._lane_person_ids: list[int | None] = [None]  # None: labels that apply to anyone.
        self.playhead_time = 0.0
        self._span_start = 0.0
        self._span_end = 1.0
        self._view_start = 0.0
        self._view_seconds = _MIN_VIEW_SECONDS
        self._drag: _DragState | None = None
        self._drag_preview: Segment | None = None

    @property
    def person_ids(self) -> list[int]:
        """The IDs that have a lane, sorted."""
        return [person_id for person_id in self._lane_person_ids if person_id is not None]

    def get_lane_name(self, person_id: int | None) -> str:
        """Return the text in the header of a lane."""
        if person_id is None:
            return "Anyone"
        return self.track_names.get(person_id, f"Person {person_id}")

    def get_action_color(self, action: str) -> QColor:
        """Return the color of `action`, which is assigned at its first use and then kept."""
        index = self._action_indices.setdefault(get_label_key(action), len(self._action_indices))
        hue = (_FIRST_ACTION_HUE + index * _ACTION_HUE_STEP) % 360
        return QColor.fromHsv(hue, _ACTION_SATURATION, _ACTION_VALUE)

    def set_motion_curves(self, curves: Mapping[int, MotionCurve]) -> None:
        """Draw each of `curves` in the lane of its person ID."""
        self._motion_curves = curves
        self.add_lanes(curves)
        self.update()

    def reset_lanes(self) -> None:
        """Remove the motion curves, and the lanes of people who have no segment."""
        self._motion_curves = {}
        self._lane_person_ids = [None]
        self.add_lanes(segment.person for segment in (*self.labels, *self.proposals))

    def set_span(self, span: tuple[float, float]) -> None:
        """Reset the view for a session with these first and last frame times."""
        self._span_start, self._span_end = span
        self._view_start = self._span_start
        duration = self._span_end - self._span_start
        self._view_seconds = min(_MAX_INITIAL_VIEW_SECONDS, max(_MIN_VIEW_SECONDS, duration))

    def add_lanes(self, person_ids: Iterable[int | None]) -> None:
        """Add a lane for each of `person_ids` that has none."""
        all_ids = {*person_ids, *self._lane_person_ids}
        sorted_ids = sorted(person_id for person_id in all_ids if person_id is not None)
        self._lane_person_ids = [None, *sorted_ids]

    def set_playhead(self, time: float) -> None:
        """Move the playhead to `time` seconds, and scroll if that is out of view."""
        self.playhead_time = time
        if not self._view_start <= time <= self._view_end:
            self._scroll_to(time - _AUTO_SCROLL_MARGIN * self._view_seconds)
        self.update()

    def zoom_by(self, factor: float, anchor_time: float | None = None) -> None:
        """Magnify the time axis by `factor` about `anchor_time`, by default the playhead."""
        if anchor_time is None:
            anchor_time = self.playhead_time
        previous_seconds = self._view_seconds
        duration = self._span_end - self._span_start
        self._view_seconds = max(_MIN_VIEW_SECONDS, min(previous_seconds / factor, duration))
        anchor_offset = (anchor_time - self._view_start) * self._view_seconds / previous_seconds
        self._scroll_to(anchor_time - anchor_offset)

    def map_to_point(self, time: float, person_id: int | None) -> QPointF:
        """Return the widget coordinates of `time` on the center line of a person's lane."""
        lanes_rect = self._get_lanes_rect()
        lane_center = self._lane_person_ids.index(person_id) + 0.5
        x = (time - self._view_start) / self._view_seconds * lanes_rect.width()
        y = lane_center * lanes_rect.height() / len(self._lane_person_ids)
        return lanes_rect.topLeft() + QPointF(x, y)

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw the lane names, the ruler, the motion curves, the segments and the playhead."""
        with QPainter(self) as painter:
            lanes_rect = self._get_lanes_rect()
            painter.fillRect(lanes_rect, theme.BACKGROUND)
            self._draw_lane_names(painter)
            painter.setClipRect(QRectF(lanes_rect.left(), 0, lanes_rect.width(), self.height()))
            self._draw_ruler(painter, lanes_rect)
            for person_id, curve in self._motion_curves.items():
                self._draw_motion_curve(painter, person_id, curve)
            # During a drag, the preview is drawn instead of the original segment.
            hidden_segment = self._drag.segment if self._drag and self._drag_preview else None
            proposals = set(self.proposals)
            for segment in filter(None, (*self._list_visible_segments(), self._drag_preview)):
                if segment is not hidden_segment:
                    self._draw_segment(painter, segment, segment in proposals, lanes_rect)
            playhead_x = self.map_to_point(self.playhead_time, None).x()
            painter.setPen(theme.TEXT)
            painter.drawLine(QLineF(playhead_x, 0, playhead_x, self.height()))
        self.view_painted.emit(
            self._view_start, self._view_end, lanes_rect.left(), lanes_rect.right()
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Select the segment under the pointer, seek to the pointer and start a drag."""
        point = event.position()
        time = self._map_to_time(point.x())
        mode, segment = self._find_drag_target(point)
        if mode is not _DragMode.SEEK:
            self.segment_clicked.emit(segment)
        self._drag = _DragState(mode, segment, time)
        self.seek_requested.emit(time)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """Update the drag preview, and seek to the pointer."""
        if self._drag is None:
            return
        time = self._map_to_time(event.position().x())
        self._update_drag_preview(self._drag, time, self._map_to_person_id(event.position().y()))
        self.seek_requested.emit(time)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """End the drag, and request the previewed edit."""
        drag = self._drag
        preview = self._drag_preview
        self._drag = None
        self._drag_preview = None
        if drag and preview:
            self.segment_dragged.emit(drag.segment, preview)
        self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Zoom about the pointer on vertical motion, and scroll on horizontal motion."""
        delta = event.angleDelta()
        self.zoom_by(_ZOOM_PER_WHEEL_UNIT ** delta.y(), self._map_to_time(event.position().x()))
        self._scroll_to(self._view_start - delta.x() / _WHEEL_UNITS_PER_VIEW * self._view_seconds)

    @property
    def _view_end(self) -> float:
        return self._view_start + self._view_seconds

    def _scroll_to(self, view_start: float) -> None:
        max_view_start = self._span_end - self._view_seconds
        self._view_start = max(self._span_start, min(view_start, max_view_start))
        self.update()

    def _get_lanes_rect(self) -> QRectF:
        return QRectF(self.contentsRect())

    def _get_segment_half_height(self) -> float:
        lane_height = self._get_lanes_rect().height() / len(self._lane_person_ids)
        return _SEGMENT_HEIGHT_FRACTION * lane_height / 2

    def _get_segment_rect(self, segment: Segment) -> QRectF:
        offset = QPointF(0, self._get_segment_half_height())
        start_point = self.map_to_point(segment.start, segment.person)
        end_point = self.map_to_point(segment.end, segment.person)
        return QRectF(start_point - offset, end_point + offset)

    def _map_to_time(self, x: float) -> float:
        lanes_rect = self._get_lanes_rect()
        return self._view_start + (x - lanes_rect.left()) / lanes_rect.width() * self._view_seconds

    def _map_to_person_id(self, y: float) -> int | None:
        """Return the person ID of the lane nearest to `y`."""
        lanes_rect = self._get_lanes_rect()
        lane_count = len(self._lane_person_ids)
        lane_index = int((y - lanes_rect.top()) / lanes_rect.height() * lane_count)
        return self._lane_person_ids[max(0, min(lane_index, lane_count - 1))]

    def _list_visible_segments(self) -> list[Segment]:
        """Return the segments that intersect the view, in drawing order."""
        view_end = self._view_end
        return [
            segment
            for segment in (*self.proposals, *self.labels)
            if segment.end >= self._view_start and segment.start <= view_end
        ]

    def _find_drag_target(self, point: QPointF) -> tuple[_DragMode, Segment | None]:
        """Return the drag mode for a press at `point`, and the topmost segment there."""
        for segment in reversed(self._list_visible_segments()):
            rect = self._get_segment_rect(segment)
            rect.adjust(-_HIT_MARGIN_PIXELS, 0, _HIT_MARGIN_PIXELS, 0)
            if not rect.contains(point):
                continue
            handle_width = min(
                _RESIZE_HANDLE_PIXELS + _HIT_MARGIN_PIXELS,
                _MAX_RESIZE_HANDLE_FRACTION * rect.width(),
            )
            if point.x() - rect.left() <= handle_width:
                return _DragMode.RESIZE_START, segment
            if rect.right() - point.x() <= handle_width:
                return _DragMode.RESIZE_END, segment
            return _DragMode.MOVE, segment
        is_on_ruler = point.y() < self._get_lanes_rect().top()
        return _DragMode.SEEK if is_on_ruler else _DragMode.CREATE, None

    def _update_drag_preview(self, drag: _DragState, time: float, person_id: int | None) -> None:
        segment = drag.segment
        pixels_per_second = self._get_lanes_rect().width() / self._view_seconds
        distance_pixels = abs(time - drag.start_time) * pixels_per_second
        has_moved = distance_pixels > _DRAG_THRESHOLD_PIXELS or self._drag_preview is not None
        if segment and drag.mode is _DragMode.MOVE:
            if has_moved or person_id != segment.person:
                offset = time - drag.start_time if has_moved else 0.0
                self._drag_preview = Segment(
                    segment.start + offset, segment.end + offset, segment.label, person_id
                )
        elif has_moved and drag.mode is not _DragMode.SEEK:
            if segment is None:
                segment = Segment(drag.start_time, drag.start_time, "", person_id)
            anchor_time = segment.end if drag.mode is _DragMode.RESIZE_START else segment.start
            self._drag_preview = replace(
                segment, start=min(anchor_time, time), end=max(anchor_time, time)
            )

    def _draw_lane_names(self, painter: QPainter) -> None:
        left = em_to_pixels(0.5)
        max_width = em_to_pixels(_LANE_HEADER_WIDTH_EM) - left
        baseline_offset_pixels = 4
        painter.setPen(theme.MUTED)
        for person_id in self._lane_person_ids:
            name = painter.fontMetrics().elidedText(
                self.get_lane_name(person_id), Qt.TextElideMode.ElideRight, max_width
            )
            baseline = self.map_to_point(0, person_id).y() + baseline_offset_pixels
            painter.drawText(QPointF(left, baseline), name)

    def _draw_ruler(self, painter: QPainter, lanes_rect: QRectF) -> None:
        min_spacing = em_to_pixels(_MIN_TICK_SPACING_EM)
        legible_steps = (
            step
            for step in _TICK_STEPS_SECONDS
            if step / self._view_seconds * lanes_rect.width() > min_spacing
        )
        step_seconds = next(legible_steps, _TICK_STEPS_SECONDS[-1])
        decimals = 1 if step_seconds < 1 else 0
        tick_top = em_to_pixels(0.4)
        text_baseline = em_to_pixels(1.3)
        text_offset_pixels = 3
        first_index = math.ceil(self._view_start / step_seconds)
        last_index = int(self._view_end / step_seconds)
        for index in range(first_index, last_index + 1):
            time = index * step_seconds
            x = self.map_to_point(time, None).x()
            painter.setPen(theme.BORDER)
            painter.drawLine(QLineF(x, tick_top, x, self.height()))
            painter.setPen(theme.MUTED)
            text_origin = QPointF(x + text_offset_pixels, text_baseline)
            text = format_duration(time, decimals)
            if (
                text_origin.x() + painter.fontMetrics().horizontalAdvance(text)
                <= lanes_rect.right()
            ):
                painter.drawText(text_origin, text)

    def _draw_motion_curve(self, painter: QPainter, person_id: int, curve: MotionCurve) -> None:
        """Fill the area under `curve`, with the maximum level of each pixel column."""
        lanes_rect = self._get_lanes_rect()
        edge_times = np.linspace(self._view_start, self._view_end, int(lanes_rect.width()) + 1)
        levels = np.interp(edge_times[:-1], curve.times, curve.levels, left=np.nan, right=np.nan)
        columns = np.searchsorted(edge_times, curve.times) - 1
        is_visible = (columns >= 0) & (columns < len(levels))
        np.fmax.at(levels, columns[is_visible], curve.levels[is_visible])
        half_height = self._get_segment_half_height()
        bottom = self.map_to_point(0, person_id).y() + half_height
        lines = [
            QLineF(x, bottom, x, bottom - 1 - level * (2 * half_height - 1))
            for x, level in enumerate(levels.tolist(), int(lanes_rect.left()))
            if not math.isnan(level)
        ]
        painter.setPen(theme.with_opacity(theme.get_person_color(person_id), _CURVE_OPACITY))
        painter.drawLines(lines)

    def _draw_segment(
        self, painter: QPainter, segment: Segment, is_proposal: bool, lanes_rect: QRectF
    ) -> None:
        color = self.get_action_color(segment.label) if segment.label else theme.MUTED
        rect = self._get_segment_rect(segment) & lanes_rect
        line_style = Qt.PenStyle.DashLine if is_proposal else Qt.PenStyle.SolidLine
        if segment == self.selected_segment:
            painter.setPen(QPen(theme.EDGE, _SELECTED_OUTLINE_PIXELS, line_style))
        else:
            painter.setPen(QPen(color, 1, line_style))
        painter.setBrush(theme.with_opacity(color, 0 if is_proposal else _SEGMENT_OPACITY))
        painter.drawRect(rect)
        if rect.width() < _MIN_TEXT_WIDTH_PIXELS:
            return
        painter.setPen(theme.TEXT)
        _draw_label_text(painter, rect, segment.label)


def _draw_label_text(painter: QPainter, rect: QRectF, label: str) -> None:
    """Draw `label` elided in `rect`, and rotated if more of it fits that way."""
    metrics = painter.fontMetrics()
    painter.save()
    if metrics.ascent() <= rect.width() < min(rect.height(), metrics.horizontalAdvance(label)):
        painter.translate(rect.bottomLeft())
        painter.rotate(-90)
        rect = QRectF(0, 0, rect.height(), rect.width())
    text = metrics.elidedText(label, Qt.TextElideMode.ElideRight, int(rect.width()))
    painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)
    painter.restore()
