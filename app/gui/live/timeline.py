"""The scrolling timeline of motion, key frames, predicted events and ground-truth labels."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QVBoxLayout, QWidget

from app.formatting import format_duration
from app.rendering import theme
from app.rendering.history import ResultHistory
from app.rendering.sprites import draw_sprite
from app.rendering.theme import em_to_pixels
from capture.source import SourceInfo
from recognition.inspection.results import Inspection

_PAST_SECONDS = 15.0  # Visible before the playhead.
_FUTURE_SECONDS = 3.0
_MIN_VISIBLE_SECONDS = 2.0
_MAX_SECONDS_WITH_UNIT_TICKS = 9.0

# Vertical positions and sizes, in plot coordinates.
_FIRST_ROW_Y = 1.5  # Further rows are below it, one unit apart.
_KEY_FRAME_Y = 2.4
_MOTION_LABEL_Y = 3.6
_MOTION_BASE_Y = 2.8
_ATTENTION_BASE_Y = _KEY_FRAME_Y - 0.3
_MAX_Y = 4.6
_LANE_HEIGHT = 0.86
_KEY_FRAME_HALF_HEIGHT = 0.22

_MIN_HEIGHT_EM = 9
_ROW_HEIGHT_EM = 1.1
_ROW_COUNT_AT_MIN_HEIGHT = 3
_MAX_READABLE_ROW_COUNT = 9  # With more rows, the widget does not grow and the rows shrink.
_MOTION_SPEED_SCALE = 4.0
_EMPTY_ROW_TITLE = "Events"
_CORNER_RADIUS_PIXELS = 3
_TICK_LENGTH_PIXELS = 2  # Positive ticks point outward, so they cross no label.
_PENDING_DARKNESS = 250  # For `QColor.darker`. Dims the span of an action that is under way.
_DARK_TEXT_MIN_LIGHTNESS = 110


class TimelineSpan(NamedTuple):
    """A labeled interval, in seconds, in one row of the timeline."""

    start: float
    end: float
    text: str
    color: QColor
    row_index: int = 0


class TimelineLane(pg.GraphicsObject):  # type: ignore[misc]
    """Draws spans in their rows."""

    def __init__(self) -> None:
        super().__init__()
        self.spans: list[TimelineSpan] = []

    def boundingRect(self) -> QRectF:
        """Cover the visible part of the plot."""
        return QRectF(self.viewRect() or QRectF())

    def paint(self, painter: QPainter, *_: object) -> None:
        """Draw in device coordinates, so that text and corners are not scaled."""
        transform = painter.transform()
        visible_rect = transform.mapRect(self.boundingRect())
        painter.resetTransform()
        for span in self.spans:
            bottom_y = _FIRST_ROW_Y - span.row_index - _LANE_HEIGHT / 2
            plot_rect = QRectF(span.start, bottom_y, span.end - span.start, _LANE_HEIGHT)
            rect = transform.mapRect(plot_rect) & visible_rect
            # In whole pixels, the size of a finished span does not change while it scrolls.
            rect.setSize(rect.size().toSize())
            draw_sprite(painter, rect, _draw_span, span.text, span.color.rgb())


def _create_pen(color: QColor) -> Any:
    return pg.mkPen(color, width=theme.get_line_width())


def _draw_span(painter: QPainter, rect: QRectF, text: str, rgb: int) -> None:
    color = QColor(rgb)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(color)
    painter.drawRoundedRect(rect, _CORNER_RADIUS_PIXELS, _CORNER_RADIUS_PIXELS)
    if rect.height() < em_to_pixels(0.6):
        return
    painter.setFont(theme.create_font(min(em_to_pixels(0.92), rect.height() * 0.85)))
    is_light = color.lightness() > _DARK_TEXT_MIN_LIGHTNESS
    painter.setPen(theme.BACKGROUND if is_light else theme.TEXT)
    max_width = int(rect.width()) - 2
    text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, max_width)
    painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)


class Timeline(QWidget):
    """Plots the recent results against source time, with one row of events per person.

    Attributes:
        row_titles: The titles of the rows of spans, from the top.
        shows_all_people: False limits the rows to the focused person's, to save height.
    """

    time_clicked = Signal(float)
    view_changed = Signal(float, float, float, float)
    """The first and last visible time in seconds, and their x coordinates."""

    def __init__(self) -> None:
        super().__init__()
        self.row_titles: list[str] = []
        self.shows_all_people = True
        self._plot = pg.PlotWidget(background=theme.PANEL, enableMenu=False)
        self._plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._plot.setMouseEnabled(False, False)
        self._plot.hideButtons()
        self._plot.setXRange(0, _PAST_SECONDS + _FUTURE_SECONDS, padding=0)
        self._plot.scene().sigMouseClicked.connect(self._emit_clicked_time)
        self._configure_axes()
        self._set_row_titles([_EMPTY_ROW_TITLE])
        self.motion_curve = pg.PlotCurveItem(connect="finite", antialias=True)
        self.key_frame_curve = pg.PlotCurveItem(connect="pairs", pen=_create_pen(theme.MUTED))
        self.attention_curve = pg.PlotCurveItem(connect="pairs", pen=pg.mkPen(theme.EDGE, width=3))
        self.predicted_lane = TimelineLane()
        self.ground_truth_lane = TimelineLane()
        self._playhead = pg.InfiniteLine(pen=_create_pen(theme.TEXT))
        for item in (
            self.motion_curve,
            self.key_frame_curve,
            self.attention_curve,
            self.predicted_lane,
            self.ground_truth_lane,
            self._playhead,
        ):
            self._plot.addItem(item, ignoreBounds=True)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, em_to_pixels(0.8), 0)
        layout.addWidget(self._plot)

    def show_attention(self, inspection: Inspection | None) -> None:
        """Draw each key frame's attention weight as a bar, if the network attends over time."""
        if inspection is None or inspection.attention is None:
            self.attention_curve.clear()
            return
        times, time_indices = np.unique(inspection.times, return_inverse=True)
        weights = np.bincount(time_indices, inspection.attention)
        tops = _ATTENTION_BASE_Y + (_MAX_Y - _ATTENTION_BASE_Y) * weights / weights.max()
        endpoints = np.column_stack([np.full_like(tops, _ATTENTION_BASE_Y), tops])
        self.attention_curve.setData(times.repeat(2), endpoints.ravel())

    def show_history(
        self, current_time: float | None, info: SourceInfo, history: ResultHistory
    ) -> None:
        """Scroll to `current_time`, or to the start for None. A short source fills the width."""
        source_start, source_end = info.span or (0.0, math.inf)
        if current_time is None:
            current_time = source_start
        duration = max(_MIN_VISIBLE_SECONDS, source_end - source_start)
        visible_seconds = min(_PAST_SECONDS + _FUTURE_SECONDS, duration)
        start = max(source_start, min(current_time - _PAST_SECONDS, source_end - visible_seconds))
        end = start + visible_seconds
        self._update_curves(history, start)
        self._update_lanes(history, info, start, end)
        self._playhead.setPos(current_time)
        tick_seconds = 2 if visible_seconds > _MAX_SECONDS_WITH_UNIT_TICKS else 1
        self._plot.getAxis("bottom").setTickSpacing(levels=[(tick_seconds, 0)])
        self._plot.setXRange(start, end, padding=0)
        self._plot.viewport().update()
        view_rect = self._plot.getViewBox().sceneBoundingRect()
        self.view_changed.emit(start, end, view_rect.left(), view_rect.right())

    def _configure_axes(self) -> None:
        lane_axis = self._plot.getAxis("left")
        time_axis = self._plot.getAxis("bottom")
        for axis in (lane_axis, time_axis):
            axis.setPen(theme.BORDER)
            axis.setTextPen(theme.MUTED)
            axis.setStyle(
                tickFont=theme.create_font(em_to_pixels(0.9)),
                tickLength=_TICK_LENGTH_PIXELS,
                hideOverlappingLabels=axis is time_axis,
            )
        lane_axis.setWidth(em_to_pixels(6.6))
        time_axis.setHeight(em_to_pixels(1.5))
        time_axis.tickStrings = lambda values, *_: list(map(format_duration, values))

    def _set_row_titles(self, titles: list[str]) -> None:
        """Label one row per title, and make the widget high enough for their text."""
        if titles == self.row_titles:
            return
        self.row_titles = titles
        ticks = [(_MOTION_LABEL_Y, "Motion"), (_KEY_FRAME_Y, "Key frames")]
        ticks += [(_FIRST_ROW_Y - index, title) for index, title in enumerate(titles)]
        self._plot.getAxis("left").setTicks([ticks])
        self._plot.setYRange(_FIRST_ROW_Y - len(titles) + 0.5, _MAX_Y, padding=0)
        extra_row_count = max(
            0, min(len(titles), _MAX_READABLE_ROW_COUNT) - _ROW_COUNT_AT_MIN_HEIGHT
        )
        self.setMinimumHeight(em_to_pixels(_MIN_HEIGHT_EM + _ROW_HEIGHT_EM * extra_row_count))

    def _update_curves(self, history: ResultHistory, start: float) -> None:
        samples = [sample for sample in history.motion_samples if sample.time >= start]
        times, energies, key_frame_flags = np.array(samples).reshape(-1, 3).T
        # The square root of the energy is a speed; tanh bounds it, so the scale can stay fixed.
        levels = np.tanh(np.sqrt(energies) / _MOTION_SPEED_SCALE)
        heights = _MOTION_BASE_Y + (_MAX_Y - _MOTION_BASE_Y) * levels
        color = theme.get_person_color(history.focused_person_id or 1)
        self.motion_curve.setData(times, heights, pen=_create_pen(color))
        key_times = times[key_frame_flags > 0]
        endpoints = _KEY_FRAME_Y + np.array([-_KEY_FRAME_HALF_HEIGHT, _KEY_FRAME_HALF_HEIGHT])
        self.key_frame_curve.setData(key_times.repeat(2), np.tile(endpoints, len(key_times)))

    def _update_lanes(
        self, history: ResultHistory, info: SourceInfo, start: float, end: float
    ) -> None:
        events = [event for event in history.events if event.end >= start and event.start <= end]
        person_ids = sorted({*history.readings, *(event.person for event in events)})
        if not self.shows_all_people and history.focused_person_id in person_ids:
            person_ids = [history.focused_person_id]
        titles = [f"Person {person_id}" for person_id in person_ids] or [_EMPTY_ROW_TITLE]
        self._set_row_titles([*titles, "True labels"] if info.labels else titles)
        self.predicted_lane.spans = [
            TimelineSpan(
                event.start,
                event.end,
                event.label,
                theme.get_person_color(event.person).darker(darkness),
                person_ids.index(event.person),
            )
            for darkness, group in (
                (_PENDING_DARKNESS, history.pending_events.values()),
                (100, events),
            )
            for event in group
            if event.person in person_ids
        ]
        label_color = theme.BORDER.lighter(130)
        self.ground_truth_lane.spans = [
            TimelineSpan(segment.start, segment.end, segment.label, label_color, len(titles))
            for segment in info.labels
            if segment.end >= start
            and segment.start <= end
            and segment.person in (None, history.focused_person_id)
        ]

    def _emit_clicked_time(self, click: Any) -> None:
        position = self._plot.getViewBox().mapSceneToView(click.scenePos())
        self.time_clicked.emit(position.x())
