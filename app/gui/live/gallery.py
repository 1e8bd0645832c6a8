"""The "Things to try" gallery: one animated tile per action, checked off once it is detected."""

import html
import time
from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QPointF, QRect, QRectF, QSignalBlocker, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetrics,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import (
    QAbstractButton,
    QGridLayout,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from app.gui.actions import append_key_hint
from app.gui.state import AppState
from app.gui.widgets import create_button, create_label, create_row
from app.rendering import theme
from app.rendering.performer import project_performer
from app.rendering.skeletons import create_bone_lines
from app.rendering.theme import em_to_pixels
from capture.sources.demo import FPS, load_motions

_DENSE_COLUMN_COUNT = 4
_SPARSE_COLUMN_COUNT = 2
_MAX_SPARSE_TILE_COUNT = 8
_DETECTED_COLOR = theme.get_person_color(3)
_CHECK_MARK_POINTS = ((-4.5, 2.5), (-3.3, 3.7), (-1, 1))  # From the top right, in quarter em.


class ActionTile(QAbstractButton):
    """A checkable tile for one action. It is checked while the action is reported."""

    def __init__(self, label: str) -> None:
        super().__init__()
        self.label = label
        self.is_detected = False
        self.event_count = 0
        self._font = theme.create_font(em_to_pixels(0.8))
        self._skeleton_rect = QRect()
        self._skeleton_paths: dict[int, QPainterPath] = {}  # By frame index.
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setCheckable(True)
        self.setAccessibleName(label)
        self.setToolTip(f"<p>{html.escape(label)}: click to switch it off or on</p>")
        self.setMinimumHeight(em_to_pixels(4.2))
        self.setMaximumHeight(em_to_pixels(8))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def advance_animation(self) -> None:
        """Schedule a repaint of the skeleton only, if it moves."""
        if self.isChecked() and self.label in load_motions():
            self.update(self._skeleton_rect)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Give the label one line, or two at the skeleton's expense."""
        metrics = QFontMetrics(self._font)
        line_count = 1 if metrics.horizontalAdvance(self.label) <= self.width() else 2
        self._skeleton_rect = self.rect().adjusted(0, 0, 0, -line_count * metrics.height())
        self._skeleton_paths.clear()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw the skeleton, the label, the event count and the check mark."""
        with QPainter(self) as painter:
            rect = self.rect()
            painter.fillRect(rect, theme.BACKGROUND if self.isChecked() else theme.PANEL)
            if self.hasFocus():
                painter.setPen(theme.ACCENT)
                painter.drawRect(rect.adjusted(0, 0, -1, -1))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(self._get_foreground_color(), theme.get_line_width()))
            if self.label not in load_motions():
                self._draw_label(painter, rect)
            else:
                painter.drawPath(self._get_skeleton_path())
                if not self._skeleton_rect.contains(event.rect()):
                    self._draw_label(painter, rect.adjusted(0, self._skeleton_rect.height(), 0, 0))
            if self.event_count:
                painter.setFont(self._font)
                painter.drawText(rect.adjusted(3, 1, 0, 0), 0, str(self.event_count))
            if self.is_detected:
                self._draw_check_mark(painter, QPointF(rect.topRight()))

    def _get_skeleton_path(self) -> QPainterPath:
        """Return the bones of the demo motion's current frame, which are projected once."""
        seconds = time.monotonic() if self.isChecked() else 0.0
        frame_index = int(seconds * FPS) % len(load_motions()[self.label])
        if frame_index not in self._skeleton_paths:
            path = self._skeleton_paths[frame_index] = QPainterPath()
            skeleton = project_performer(self.label, seconds, QRectF(self._skeleton_rect))
            for line in create_bone_lines(skeleton) if skeleton else ():
                path.moveTo(line.p1())
                path.lineTo(line.p2())
        return self._skeleton_paths[frame_index]

    def _draw_label(self, painter: QPainter, rect: QRect) -> None:
        font = QFont(self._font)
        font.setStrikeOut(not self.isChecked())
        painter.setFont(font)
        metrics = painter.fontMetrics()
        text = " ".join(
            metrics.elidedText(word, Qt.TextElideMode.ElideRight, rect.width())
            for word in self.label.split()
        )
        painter.drawText(rect, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, text)

    def _get_foreground_color(self) -> QColor:
        if not self.isChecked():
            return theme.BORDER.lighter()
        return _DETECTED_COLOR if self.is_detected else theme.TEXT

    def _draw_check_mark(self, painter: QPainter, corner: QPointF) -> None:
        scale = em_to_pixels(1) / 4
        painter.setPen(QPen(_DETECTED_COLOR, scale * 0.6))
        painter.drawPolyline([corner + QPointF(*point) * scale for point in _CHECK_MARK_POINTS])


class ActionGallery(QWidget):
    """The tiles, which enable and disable actions and count their events."""

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self.tiles: dict[str, ActionTile] = {}
        self.count_label = create_label(muted=True)
        self.clear_button = create_button(
            "Clear",
            append_key_hint("Clear the ticks and counters", "clear_counts"),
            state.clear_detected_labels,
        )
        self.toggle_all_button = create_button(
            "All off", "Switch all actions off or on", state.toggle_all_labels
        )
        state.model_changed.connect(self._rebuild_tiles)
        state.disabled_labels.changed.connect(self._update_tiles)
        state.detected_labels.changed.connect(self._update_tiles)
        state.event_counts.changed.connect(self._update_tiles)
        self._scroll_area = QScrollArea(widgetResizable=True)
        self._scroll_area.setFrameShape(QScrollArea.Shape.NoFrame)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(*map(em_to_pixels, (0.6, 0.3, 0.5, 0.3)))
        layout.setSpacing(em_to_pixels(0.3))
        buttons = (self.clear_button, self.toggle_all_button)
        layout.addLayout(create_row(create_label("Done"), self.count_label, None, *buttons))
        layout.addWidget(self._scroll_area, 1)

    def mark_detected(self, labels: Iterable[str]) -> None:
        """Check off the tiles of `labels`."""
        self._state.add_detected_labels(labels)

    def advance_animation(self) -> None:
        """Schedule a repaint of the animated tiles. The caller sets the frame rate."""
        if self.isVisible():
            for tile in self.tiles.values():
                tile.advance_animation()

    def _rebuild_tiles(self) -> None:
        """Create a tile per label. Labels with a demo motion come first, in the demo's order."""
        labels = self._state.labels
        animated_labels = [label for label in load_motions() if label in labels]
        is_mostly_animated = 2 * len(animated_labels) > len(labels)
        is_dense = is_mostly_animated and len(labels) > _MAX_SPARSE_TILE_COUNT
        column_count = _DENSE_COLUMN_COUNT if is_dense else _SPARSE_COLUMN_COUNT
        container = QWidget()
        grid = QGridLayout(container)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        ordered_labels = dict.fromkeys([*animated_labels, *labels])
        self.tiles = {label: ActionTile(label) for label in ordered_labels}
        for index, tile in enumerate(self.tiles.values()):
            tile.toggled.connect(partial(self._state.set_label_enabled, tile.label))
            grid.addWidget(tile, *divmod(index, column_count))
        self._scroll_area.setWidget(container)
        self._update_tiles()

    def _update_tiles(self) -> None:
        for label, tile in self.tiles.items():
            with QSignalBlocker(tile):
                tile.setChecked(label not in self._state.disabled_labels.value)
            tile.is_detected = label in self._state.detected_labels.value
            tile.event_count = self._state.event_counts.value.get(label, 0)
        enabled_tiles = [tile for tile in self.tiles.values() if tile.isChecked()]
        detected_count = sum(tile.is_detected for tile in enabled_tiles)
        self.count_label.setText(f"{detected_count} of {len(enabled_tiles)}")
        is_all_enabled = len(enabled_tiles) == len(self.tiles)
        self.toggle_all_button.setText("All off" if is_all_enabled else "All on")
        for tile in self.tiles.values():
            tile.update()
