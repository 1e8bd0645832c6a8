"""The panel beside the viewport: the focused person's class scores and adjacency matrix."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QButtonGroup, QLabel, QVBoxLayout, QWidget

from app.gui.actions import LAYER_ACTION_IDS, append_key_hint
from app.gui.state import AppState
from app.gui.widgets import create_label, create_row, create_spin_box, create_toggle
from app.rendering import theme
from app.rendering.graphs import draw_joint_names
from app.rendering.theme import em_to_pixels
from capture.skeleton.frame import Float32Array
from recognition.events import Reading
from recognition.streaming.spotting import TAUGHT_THRESHOLD

if TYPE_CHECKING:
    from recognition.model import Model

_BAR_ROW_HEIGHT_EM = 1.75
_BAR_LABEL_WIDTH_FRACTION = 0.38
_MIN_HIGHLIGHTED_SCORE = 0.05
_HEAT_MAP_STOPS = (0, 0.45, 1)
_HEAT_MAP_COLORS = (theme.BACKGROUND, "#8a5a3c", theme.EDGE)
_NAME_MARGIN_CELLS = 10  # Estimated width of the longest joint name, in font heights.
_COLOR_SCALE_STEPS_PER_UNIT = 10
_MAX_LAYER_BUTTONS = 4


def _create_legend_label(text: str = "") -> QLabel:
    label = create_label(text, muted=True)
    label.setFont(theme.create_font(em_to_pixels(0.9)))
    label.setMinimumWidth(1)
    return label


class ScoreBars(QWidget):
    """A bar chart of the highest class scores, each with a reference marker.

    Attributes:
        rows: The displayed (label, score, marker) tuples. Scores and markers are in [0, 1].
        shows_hint: Whether empty `rows` mean that nobody is in view.
    """

    def __init__(self, row_count: int = 5) -> None:
        super().__init__()
        self.setFixedHeight(em_to_pixels(_BAR_ROW_HEIGHT_EM * row_count))
        self.setAccessibleName("Likeliest actions")
        self.rows: list[tuple[str, float, float]] = []
        self.shows_hint = True
        self._color = theme.ACCENT
        self._row_count = row_count

    def show_rows(self, rows: Sequence[tuple[str, float, float]], color: QColor) -> None:
        """Show the first `row_count` of the (label, score, marker) tuples."""
        self.rows = list(rows[: self._row_count])
        self._color = color
        self.update()

    def show_reading(
        self, reading: Reading | None, labels: Sequence[str], thresholds: Sequence[float]
    ) -> None:
        """Show the highest scores of `reading`, with the detection thresholds as markers."""
        scores = reading.scores.tolist() if reading else []
        rows = list(zip(labels, scores, thresholds, strict=False))
        color = theme.get_person_color(reading.person if reading else 1)
        self.show_rows(sorted(rows, key=lambda row: -row[1]), color)

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw the bars, or a hint if there are none."""
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.shows_hint and not self.rows:
                painter.setPen(theme.MUTED)
                hint = "Scores appear when someone is in view."
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, hint)
            row_height = self.height() / self._row_count
            for index, row in enumerate(self.rows):
                rect = QRectF(0, index * row_height, self.width(), row_height)
                self._draw_bar(painter, rect, *row)

    def _draw_bar(
        self, painter: QPainter, rect: QRectF, label: str, score: float, marker: float
    ) -> None:
        label_width = rect.width() * _BAR_LABEL_WIDTH_FRACTION
        track_width = rect.width() - label_width - em_to_pixels(3.2)
        thickness = em_to_pixels(0.6)
        painter.setPen(theme.TEXT if score >= _MIN_HIGHLIGHTED_SCORE else theme.MUTED)
        text = self.fontMetrics().elidedText(
            label, Qt.TextElideMode.ElideRight, int(label_width) - thickness
        )
        centered = Qt.AlignmentFlag.AlignVCenter
        painter.drawText(rect, centered | Qt.AlignmentFlag.AlignLeft, text)
        painter.drawText(rect, centered | Qt.AlignmentFlag.AlignRight, f"{score:.0%}")
        top = rect.center().y() - thickness / 2
        painter.setPen(Qt.PenStyle.NoPen)
        for fraction, color in ((1.0, theme.CONTROL), (score, self._color)):
            painter.setBrush(color)
            bar = QRectF(label_width, top, track_width * fraction, thickness)
            painter.drawRoundedRect(bar, thickness / 2, thickness / 2)
        marker_rect = QRectF(label_width + track_width * marker, top, 1, thickness)
        painter.fillRect(marker_rect.adjusted(0, -thickness / 3, 0, thickness / 3), theme.MUTED)


class HeatMap(QWidget):
    """A square image of an adjacency matrix, with joint names along two sides."""

    cell_hovered = Signal(object)
    """The (row, column) under the cursor, or None."""

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(em_to_pixels(14), em_to_pixels(10))
        self.joint_names: tuple[str, ...] = ()
        color_map = pg.ColorMap(_HEAT_MAP_STOPS, _HEAT_MAP_COLORS)
        lookup_table = color_map.getLookupTable(nPts=256)
        self.image_item = pg.ImageItem(axisOrder="row-major", lut=lookup_table)
        self._font = self.font()
        self._view = pg.GraphicsView(self, background=theme.BACKGROUND)
        self._view_box = pg.ViewBox(
            invertY=True, enableMouse=False, enableMenu=False, defaultPadding=0
        )
        self._view_box.addItem(self.image_item)
        self._view.setCentralItem(self._view_box)
        self._view.scene().sigMouseMoved.connect(self._emit_hovered_cell)
        self._view.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def set_joint_names(self, joint_names: tuple[str, ...]) -> None:
        """Set the names of the rows and columns, and clear the image."""
        self.joint_names = joint_names
        self.image_item.clear()
        self._view_box.setRange(QRectF(0, 0, len(joint_names), len(joint_names)), padding=0)
        self._update_geometry()
        self.update()

    def leaveEvent(self, event: QEvent) -> None:
        """Report that no cell is hovered."""
        self.cell_hovered.emit(None)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Fit the image and the names to the new size."""
        self._update_geometry()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw the joint names, unless only the image needs repainting."""
        matrix_rect = QRectF(self._view.geometry())
        if matrix_rect.contains(QRectF(event.rect())):
            return
        with QPainter(self) as painter:
            painter.setFont(self._font)
            painter.setPen(theme.MUTED)
            draw_joint_names(painter, matrix_rect, self.joint_names)

    def _emit_hovered_cell(self, scene_position: QPointF) -> None:
        cell = self._view_box.mapSceneToView(scene_position)
        joint_count = len(self.joint_names)
        is_inside = 0 <= cell.x() < joint_count and 0 <= cell.y() < joint_count
        self.cell_hovered.emit((int(cell.y()), int(cell.x())) if is_inside else None)

    def _update_geometry(self) -> None:
        """Size the font to one cell, and give the image the space that the names leave."""
        side = min(self.width(), self.height())
        cell_size = side / (len(self.joint_names) + _NAME_MARGIN_CELLS)
        self._font = theme.create_font(min(em_to_pixels(0.9), cell_size))
        name_widths = map(QFontMetricsF(self._font).horizontalAdvance, self.joint_names)
        margin = round(max(name_widths, default=0)) + em_to_pixels(0.5)
        left = margin + (self.width() - side) // 2
        self._view.setGeometry(left, 0, side - margin, side - margin)


class GraphPanel(QWidget):
    """The heat map with its layer selector and legend."""

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self._graphs: Float32Array | None = None
        self._hovered_cell: tuple[int, int] | None = None
        self.heat_map = HeatMap()
        self.heat_map.cell_hovered.connect(self._set_hovered_cell)
        self.layer_buttons = QButtonGroup(self)
        self.layer_buttons.idClicked.connect(state.select_layer)
        self.layer_spin_box = create_spin_box(1, 1, 1)
        self.layer_spin_box.valueChanged.connect(
            lambda number: state.select_layer(round(number) - 1)
        )
        self.legend_label = _create_legend_label()
        self._header_layout = create_row(
            create_label("Learned graph"),
            None,
            create_label("Layer", muted=True),
            self.layer_spin_box,
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(self._header_layout)
        layout.addWidget(self.legend_label)
        layout.addWidget(self.heat_map, 1)
        state.model_changed.connect(self._rebuild_layer_selector)
        state.layer_index.bind(self._show_layer)

    def set_joint_names(self, joint_names: tuple[str, ...]) -> None:
        """Discard the previous model's graphs, and name the rows and columns."""
        self._graphs = None
        self._hovered_cell = None
        self.heat_map.set_joint_names(joint_names)

    def show_graphs(self, graphs: Float32Array | None) -> None:
        """Show the selected layer of `graphs` (layers, joints, joints), or a hint for None."""
        self._graphs = graphs
        if graphs is None or not len(graphs):
            self.heat_map.image_item.clear()
            if graphs is None:
                self.legend_label.setText("The graph appears when someone is in view.")
            else:
                self.legend_label.setText("This network has no graph.")
            return
        graph = graphs[self._state.layer_index.value]
        # Rounded up, so that the color scale does not change with every frame.
        step_count = max(1.0, float(np.ceil(graph.max() * _COLOR_SCALE_STEPS_PER_UNIT)))
        max_weight = step_count / _COLOR_SCALE_STEPS_PER_UNIT
        self.heat_map.image_item.setImage(graph, levels=(0, max_weight))
        if self._hovered_cell is None:
            legend = f"Rows attend to columns. Edge weights: 0 to {max_weight:.2f}"
        else:
            target, source = (self.heat_map.joint_names[index] for index in self._hovered_cell)
            legend = f"{target} attends to {source}: {graph[self._hovered_cell]:.3f}"
        self.legend_label.setText(legend)

    def _rebuild_layer_selector(self) -> None:
        """Show one button per layer, or the spin box if there are too many layers."""
        layer_count = self._state.layer_count
        for old_button in self.layer_buttons.buttons():
            self.layer_buttons.removeButton(old_button)
            old_button.deleteLater()
        for index in range(layer_count):
            tooltip = f"Show the graph of layer {index + 1}"
            if index < len(LAYER_ACTION_IDS):
                tooltip = append_key_hint(tooltip, LAYER_ACTION_IDS[index])
            button = create_toggle(str(index + 1), tooltip)
            self.layer_buttons.addButton(button, index)
            self._header_layout.addWidget(button)
            button.setVisible(layer_count <= _MAX_LAYER_BUTTONS)
        self.layer_spin_box.setVisible(layer_count > _MAX_LAYER_BUTTONS)
        self.layer_spin_box.setMaximum(max(1, layer_count))
        self._show_layer(self._state.layer_index.value)

    def _show_layer(self, index: int) -> None:
        self.layer_spin_box.setValue(index + 1)
        if button := self.layer_buttons.button(index):
            button.setChecked(True)
        self.show_graphs(self._graphs)

    def _set_hovered_cell(self, cell: tuple[int, int] | None) -> None:
        self._hovered_cell = cell
        self.show_graphs(self._graphs)


class SidePanel(QWidget):
    """The score bars above the graph panel."""

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.setMinimumWidth(em_to_pixels(22))
        self._state = state
        self.score_bars = ScoreBars()
        self.graph_panel = GraphPanel(state)
        self.person_label = create_label(muted=True)
        self.person_label.setToolTip("Click a person in the viewport to follow them here")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(*map(em_to_pixels, (0.9, 0.6, 0.9, 0.5)))
        layout.addLayout(create_row(create_label("Likeliest actions"), None, self.person_label))
        layout.addWidget(self.score_bars)
        layout.addWidget(_create_legend_label("A score past the mark is reported."))
        layout.addSpacing(em_to_pixels(0.3))
        layout.addWidget(self.graph_panel, 1)

    def show_reading(self, reading: Reading | None, model: "Model") -> None:
        """Show one person's scores and graph, as computed by `model`."""
        self.person_label.setText(f"Person {reading.person}" if reading else "")
        settings = self._state.detection_settings
        trained_threshold = settings.compute_threshold(model.threshold)
        taught_threshold = settings.compute_threshold(TAUGHT_THRESHOLD)
        taught_labels = {example.clip_label for example in model.examples}
        thresholds = [
            taught_threshold if label in taught_labels else trained_threshold
            for label in model.labels
        ]
        self.score_bars.show_reading(reading, model.labels, thresholds)
        self.graph_panel.show_graphs(reading.graphs if reading else None)
