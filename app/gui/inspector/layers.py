"""The view that shows a chart's panels, with mouse and keyboard selection."""

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.gui.actions import Scope, find_action_id
from app.rendering import theme
from app.rendering.graphs import ChartRenderer, PanelGeometry
from app.rendering.skeletons import BezierCurve, compute_arc, evaluate_curve
from recognition.inspection.surgery import Edge

GraphElement = Edge | int
"""An edge or a joint index."""

_CURSOR_STEPS = {  # (rows, columns) by action id.
    "move_up": (-1, 0),
    "move_down": (1, 0),
    "move_left": (0, -1),
    "move_right": (0, 1),
}
_JOINT_HIT_RADIUS_EM = 0.6
_ARC_HIT_RADIUS_EM = 0.4
_ARC_SEGMENT_COUNT = 30


class LayersView(QWidget):
    """Draws every panel and holds no selection. Mouse signals carry a GraphElement or None."""

    hovered = Signal(object)
    clicked = Signal(object)
    right_clicked = Signal(object)
    title_clicked = Signal(int)
    """Carries the layer index of the panel."""

    def __init__(self) -> None:
        super().__init__()
        self.setMouseTracking(True)
        self.setAccessibleName("Layers")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.renderer: ChartRenderer | None = None
        self.hint = ""
        """Placeholder text, shown while `renderer` is None."""
        self._cursor_row = 0
        self._cursor_column = 0  # Counts on across the matrices of the shown layers.

    def set_renderer(self, renderer: ChartRenderer | None) -> None:
        """Show the panels of `renderer`, or the hint if it is None."""
        self.renderer = renderer
        self.update()

    def arrange_panels(self) -> list[PanelGeometry]:
        """Return the geometry of each panel, in widget coordinates."""
        return self.renderer.arrange_panels(QRectF(self.rect())) if self.renderer else []

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw the panels or the hint."""
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.BACKGROUND)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.renderer is None:
                painter.setPen(theme.MUTED)
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect(), flags, self.hint)
                return
            for geometry in self.arrange_panels():
                self.renderer.draw_panel(painter, geometry)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Move the cell cursor, or select its edge or its row's joint."""
        action_id = find_action_id(Scope.INSPECTOR_LAYERS, event)
        if self.renderer is None or action_id is None:
            event.ignore()
            return
        layers = self.renderer.chart.layers
        joint_count = len(self.renderer.chart.graphs.layout)
        row_step, column_step = _CURSOR_STEPS.get(action_id, (0, 0))
        self._cursor_row = (self._cursor_row + row_step) % joint_count
        self._cursor_column = (self._cursor_column + column_step) % (len(layers) * joint_count)
        layer_position, speaker = divmod(self._cursor_column, joint_count)
        edge = Edge(layers[layer_position], self._cursor_row, speaker)
        self.hovered.emit(edge)
        if action_id == "select_edge":
            self.clicked.emit(edge)
        elif action_id == "select_joint":
            self.clicked.emit(edge.listener)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """Emit `hovered` with the element under the mouse."""
        self.hovered.emit(self._find_element(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        """Emit `hovered` with None."""
        self.hovered.emit(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Emit `title_clicked`, or a click signal with the element under the mouse."""
        for geometry in self.arrange_panels():
            if geometry.title_rect.contains(event.position()):
                self.title_clicked.emit(geometry.panel.layer)
                return
        is_right_button = event.button() == Qt.MouseButton.RightButton
        signal = self.right_clicked if is_right_button else self.clicked
        signal.emit(self._find_element(event.position()))

    def _find_element(self, point: QPointF) -> GraphElement | None:
        for geometry in self.arrange_panels():
            if geometry.matrix_rect.contains(point):
                return _find_cell(geometry, point)
            if self.renderer and geometry.body_rect and geometry.body_rect.contains(point):
                return _find_body_element(self.renderer, geometry, point)
        return None


def _find_cell(geometry: PanelGeometry, point: QPointF) -> Edge:
    joint_count = len(geometry.panel.matrix)
    cell = (point - geometry.matrix_rect.topLeft()) * (joint_count / geometry.matrix_rect.width())
    listener, speaker = (min(int(index), joint_count - 1) for index in (cell.y(), cell.x()))
    return Edge(geometry.panel.layer, listener, speaker)


def _find_body_element(
    renderer: ChartRenderer, geometry: PanelGeometry, point: QPointF
) -> GraphElement | None:
    """Return the joint at `point`, or else the arc."""
    if (skeleton := geometry.project_skeleton()) is None:
        return None
    offsets = skeleton.positions - np.array([point.x(), point.y()])
    distances = np.where(skeleton.confidence > 0, np.hypot(*offsets.T), np.inf)
    if distances.min() < theme.em_to_pixels(_JOINT_HIT_RADIUS_EM):
        return int(distances.argmin())
    if renderer.selected_joint is not None:  # Circles are drawn instead of arcs.
        return None
    for listener, speaker, _ in geometry.panel.find_arcs(renderer.chart.view.top):
        distance = _compute_curve_distance(compute_arc(skeleton, listener, speaker), point)
        if distance < theme.em_to_pixels(_ARC_HIT_RADIUS_EM):
            return Edge(geometry.panel.layer, listener, speaker)
    return None


def _compute_curve_distance(curve: BezierCurve, point: QPointF) -> float:
    position = complex(point.x(), point.y())
    return min(
        abs(evaluate_curve(curve, step / _ARC_SEGMENT_COUNT) - position)
        for step in range(_ARC_SEGMENT_COUNT + 1)
    )
