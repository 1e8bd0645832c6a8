"""Rendering of a chart's panels: each graph as arcs on the body and as an adjacency matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QImage, QPainter, QPen

from app.rendering import theme
from app.rendering.skeletons import ProjectedSkeleton, draw_arcs, draw_skeleton
from app.rendering.sprites import draw_sprite
from app.rendering.theme import em_to_pixels
from capture.skeleton.frame import Float32Array
from recognition.inspection.chart import COLOR_GAMMA, Chart, Panel
from recognition.inspection.results import Graphs
from recognition.inspection.surgery import Edge, Surgery

BONE_COLOR = QColor("#6b7a93")
POSITIVE_COLOR = theme.EDGE
NEGATIVE_COLOR = theme.ACCENT

_MIN_POSE_RADIUS = 0.75  # In the units of Graphs.pose.
_POSE_FILL_FRACTION = 0.9
_MAX_NAME_WIDTH_PIXELS = 500
_NAME_OVERHANG_PIXELS = 8  # A name may be taller than its cell.
_OUTLINE_PIXELS = 1.5

# Multiplied by ProjectedSkeleton.scale.
_MAX_WEIGHT_RADIUS = 0.14
_MARKER_RADIUS = 0.06
_MARKER_LINE_WIDTH = 0.014

# The matrix with its joint names takes at most this fraction of a panel's height or width.
_STACKED_MATRIX_FRACTION = 0.58
_ADJACENT_MATRIX_FRACTION = 0.62
_PANEL_ASPECT_RATIO = 1.3  # The preferred height over width.
_MAX_SINGLE_ROW_COUNT = 3
_NAME_CELL_COUNT = 7  # The longest joint name is about as long as this many matrix cells.

_TITLE_HEIGHT_EM = 1.5
_PANEL_PADDING_EM = 0.3
_MIN_BODY_SIZE_EM = 4.5
_MIN_NAME_SIZE_EM = 0.6


def draw_weights(painter: QPainter, rect: QRectF, weights: Float32Array) -> None:
    """Fill `rect` with one colored cell per element of `weights`, which are in [-1, 1]."""
    background, positive, negative = (
        np.array([color.red(), color.green(), color.blue()])
        for color in (theme.BACKGROUND, POSITIVE_COLOR, NEGATIVE_COLOR)
    )
    values = weights[..., None]
    offsets = (np.where(values > 0, positive, negative) - background) * np.abs(
        values
    ) ** COLOR_GAMMA
    pixels = (background + offsets).round().astype(np.uint8).tobytes()
    height, width = weights.shape
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.drawImage(rect, QImage(pixels, width, height, 3 * width, QImage.Format.Format_RGB888))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.setPen(BONE_COLOR)
    painter.drawRect(rect)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)


def fit_skeleton(graphs: Graphs, frame_index: int, area: QRectF) -> ProjectedSkeleton:
    """Center one frame's pose in `area`, at a scale that fits all frames of `graphs`."""
    visible = graphs.pose[graphs.visibility > 0]
    lower = visible.min(0, initial=-_MIN_POSE_RADIUS)
    upper = visible.max(0, initial=_MIN_POSE_RADIUS)
    area_size = np.array([area.width(), area.height()])
    scale = _POSE_FILL_FRACTION * float(min(area_size / (upper - lower)))
    center = np.array([area.center().x(), area.center().y()], np.float32)
    positions = (graphs.pose[frame_index] - (lower + upper) / 2) * scale + center
    visibility = graphs.visibility[frame_index]
    return ProjectedSkeleton.from_positions(graphs.layout, positions, visibility, scale)


def draw_joint_names(painter: QPainter, matrix_rect: QRectF, names: Sequence[str]) -> None:
    """Label the rows on the left of `matrix_rect`, and the columns, rotated, below it."""
    alignment = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
    left = -_MAX_NAME_WIDTH_PIXELS - 0.35 * painter.fontMetrics().height()
    cell_size = matrix_rect.height() / max(1, len(names))
    for origin, angle in ((matrix_rect.topLeft(), 0), (matrix_rect.bottomLeft(), -90)):
        painter.save()
        painter.translate(origin)
        painter.rotate(angle)
        for index, name in enumerate(names):
            # Three cells high, so that text taller than one cell is not clipped.
            rect = QRectF(left, (index - 1) * cell_size, _MAX_NAME_WIDTH_PIXELS, 3 * cell_size)
            painter.drawText(rect, alignment, name)
        painter.restore()


@lru_cache(8)
def _measure_name_width(names: tuple[str, ...], font_size: float) -> float:
    return max(map(QFontMetricsF(theme.create_font(font_size)).horizontalAdvance, names))


def _draw_names_in_margin(
    painter: QPainter, rect: QRectF, names: Sequence[str], font_size: float, margin: int
) -> None:
    painter.setFont(theme.create_font(font_size))
    painter.setPen(theme.MUTED)
    matrix_rect = rect.adjusted(margin, _NAME_OVERHANG_PIXELS, -_NAME_OVERHANG_PIXELS, -margin)
    draw_joint_names(painter, matrix_rect, names)


class PanelGeometry(NamedTuple):
    """The subdivision of one panel's rectangle. A small panel has no body and no joint names."""

    panel: Panel
    title_rect: QRectF
    body_rect: QRectF | None
    matrix_rect: QRectF
    name_size: float
    """The font size of the joint names in pixels, or 0 if they would not be legible."""

    def project_skeleton(self) -> ProjectedSkeleton | None:
        """Return the pose as it is drawn in `body_rect`."""
        if self.body_rect is None:
            return None
        return fit_skeleton(self.panel.series.graphs, -1, self.body_rect)


@dataclass
class ChartRenderer:
    """Draws the panels of `chart` on one color scale, with the selection and ablation markers."""

    chart: Chart
    selected_joint: int | None = None
    """If set, every panel shows this joint's incoming weights as circles instead of arcs."""
    hovered_cell: tuple[int, int] | None = None
    """(listener, speaker), highlighted in every panel."""
    selected_edge: Edge | None = None
    surgery: Surgery = field(default_factory=Surgery)

    @property
    def matrices(self) -> Float32Array:
        """The weights of the only series, or of the difference, for all layers."""
        return self.chart.series[-1].matrices

    def arrange_panels(self, area: QRectF) -> list[PanelGeometry]:
        """Divide `area` between the panels. A comparison of many layers has a row per series."""
        panels = self.chart.panels
        series_count = len(self.chart.series)
        if 1 < series_count < len(self.chart.layers):
            cells = [divmod(index, series_count)[::-1] for index in range(len(panels))]
        else:
            column_count = _count_columns(len(panels), area) if series_count == 1 else series_count
            cells = [divmod(index, column_count) for index in range(len(panels))]
        height, width = np.array([area.height(), area.width()]) / (np.max(cells, 0) + 1)
        padding = em_to_pixels(_PANEL_PADDING_EM)
        rect = QRectF(area.left(), area.top(), width, height).adjusted(
            padding, 0, -padding, -padding
        )
        first = self._divide_rect(panels[0], rect)
        return [
            PanelGeometry(
                panel,
                first.title_rect.translated(offset := QPointF(column * width, row * height)),
                None if first.body_rect is None else first.body_rect.translated(offset),
                first.matrix_rect.translated(offset),
                first.name_size,
            )
            for panel, (row, column) in zip(panels, cells, strict=True)
        ]

    def draw_panel(self, painter: QPainter, geometry: PanelGeometry) -> None:
        """Draw the title, body and matrix of one panel."""
        panel, title_rect, _, matrix_rect, name_size = geometry
        painter.setPen(theme.MUTED)
        painter.setFont(theme.create_font(em_to_pixels()))
        title = _format_title(panel, QFontMetricsF(painter.font()), title_rect.width())
        painter.drawText(title_rect, Qt.AlignmentFlag.AlignCenter, title)
        if skeleton := geometry.project_skeleton():
            draw_skeleton(painter, skeleton, BONE_COLOR)
            self._draw_body_weights(painter, panel, skeleton)
            self._draw_body_markers(painter, skeleton)
        draw_weights(painter, matrix_rect, panel.matrix / self.chart.max_weight)
        self._draw_matrix_markers(painter, panel.layer, matrix_rect)
        if name_size:
            names = self.chart.graphs.layout.joints
            margin = math.ceil(_measure_name_width(names, name_size) + name_size)
            rect = matrix_rect.adjusted(
                -margin, -_NAME_OVERHANG_PIXELS, _NAME_OVERHANG_PIXELS, margin
            )
            draw_sprite(painter, rect, _draw_names_in_margin, names, name_size, margin)

    def _divide_rect(self, panel: Panel, rect: QRectF) -> PanelGeometry:
        """Put the body above the matrix or beside it, whichever leaves the larger matrix."""
        title_rect = QRectF(rect.left(), rect.top(), rect.width(), em_to_pixels(_TITLE_HEIGHT_EM))
        rect = rect.adjusted(0, title_rect.height(), 0, 0)
        stacked_side = min(rect.width(), _STACKED_MATRIX_FRACTION * rect.height())
        adjacent_side = min(rect.height(), _ADJACENT_MATRIX_FRACTION * rect.width())
        side = max(stacked_side, adjacent_side)
        body_rect: QRectF | None
        if stacked_side >= adjacent_side:
            body_rect = rect.adjusted(0, 0, 0, -side)
            square = QRectF(rect.center().x() - side / 2, body_rect.bottom(), side, side)
        else:
            body_width = min(side, rect.width() - side)
            corner = rect.center() - QPointF(body_width + side, side) / 2
            body_rect = QRectF(corner.x(), corner.y(), body_width, side)
            square = QRectF(body_rect.right(), corner.y(), side, side)
        if min(body_rect.width(), body_rect.height()) < em_to_pixels(_MIN_BODY_SIZE_EM):
            body_rect = None
            side = max(1, min(rect.width(), rect.height()))
            square = QRectF(rect.center().x() - side / 2, rect.top(), side, side)

        names = self.chart.graphs.layout.joints
        name_size = min(em_to_pixels(), side / (len(names) + _NAME_CELL_COUNT))
        if name_size < em_to_pixels() * _MIN_NAME_SIZE_EM:
            return PanelGeometry(panel, title_rect, body_rect, square, 0)
        name_width = _measure_name_width(names, name_size) + name_size / 2
        matrix_rect = square.adjusted(name_width, 0, 0, -name_width)
        return PanelGeometry(panel, title_rect, body_rect, matrix_rect, name_size)

    def _draw_body_weights(
        self, painter: QPainter, panel: Panel, skeleton: ProjectedSkeleton
    ) -> None:
        max_weight = self.chart.find_max_body_weight(self.selected_joint)
        if self.selected_joint is None:
            edges = panel.find_arcs(self.chart.view.top)
            draw_arcs(
                painter, skeleton, edges, POSITIVE_COLOR, NEGATIVE_COLOR, max_weight=max_weight
            )
            return
        weights = panel.get_incoming_weights(self.selected_joint) / max_weight
        painter.setPen(Qt.PenStyle.NoPen)
        for position, weight in zip(skeleton.positions.tolist(), weights, strict=True):
            color = POSITIVE_COLOR if weight > 0 else NEGATIVE_COLOR
            painter.setBrush(theme.with_opacity(color, 0.7))
            # The circle's area is proportional to the weight.
            radius = _MAX_WEIGHT_RADIUS * skeleton.scale * math.sqrt(abs(weight))
            painter.drawEllipse(QPointF(*position), radius, radius)

    def _draw_body_markers(self, painter: QPainter, skeleton: ProjectedSkeleton) -> None:
        positions = [QPointF(*position) for position in skeleton.positions.tolist()]
        radius = _MARKER_RADIUS * skeleton.scale
        line_width = max(_OUTLINE_PIXELS, skeleton.scale * _MARKER_LINE_WIDTH)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(NEGATIVE_COLOR, line_width))
        if self.selected_joint is not None:
            painter.drawEllipse(positions[self.selected_joint], radius, radius)
        marker_rect = QRectF(-radius, -radius, 2 * radius, 2 * radius)
        for joint in self.surgery.muted:
            _draw_cross(painter, marker_rect.translated(positions[joint]))
        if self.hovered_cell and skeleton.confidence[list(self.hovered_cell)].all():
            draw_arcs(painter, skeleton, [(*self.hovered_cell, 1)], theme.TEXT, theme.TEXT)

    def _compute_cell_rect(self, matrix_rect: QRectF, row: int, column: int) -> QRectF:
        side = matrix_rect.width() / self.matrices.shape[-1]
        left = matrix_rect.left() + column * side
        return QRectF(left, matrix_rect.top() + row * side, side, side)

    def _draw_matrix_markers(self, painter: QPainter, layer: int, rect: QRectF) -> None:
        painter.setPen(QPen(NEGATIVE_COLOR, _OUTLINE_PIXELS))
        for edge in self.surgery.cut:
            if edge.layer == layer:
                _draw_cross(painter, self._compute_cell_rect(rect, edge.listener, edge.speaker))
        if (selected := self.selected_edge) and selected.layer == layer:
            painter.drawRect(self._compute_cell_rect(rect, selected.listener, selected.speaker))
        if self.hovered_cell:
            painter.setPen(QPen(theme.TEXT, _OUTLINE_PIXELS))
            painter.drawRect(self._compute_cell_rect(rect, *self.hovered_cell))


def _count_columns(panel_count: int, area: QRectF) -> int:
    """Return the column count that gives the largest panels."""

    def compute_panel_size(column_count: int) -> float:
        height = area.height() / math.ceil(panel_count / column_count)
        return min(area.width() / column_count, height / _PANEL_ASPECT_RATIO)

    if panel_count <= _MAX_SINGLE_ROW_COUNT:
        return panel_count
    return max(range(1, panel_count + 1), key=compute_panel_size)


def _format_title(panel: Panel, metrics: QFontMetricsF, width: float) -> str:
    """Return the most detailed title that fits in `width`."""
    series = panel.series
    detail = panel.agreement_text or f"max {np.abs(panel.matrix).max():.2g}"
    candidates = (
        (series.title, panel.layer_name, detail),
        (series.symbol, panel.layer_name, detail),
        (series.symbol, panel.layer_name),
        (series.symbol, str(panel.layer + 1)),
        (str(panel.layer + 1),),
    )
    titles = [" · ".join(filter(None, texts)) for texts in candidates]
    return next((text for text in titles if metrics.horizontalAdvance(text) <= width), titles[-1])


def _draw_cross(painter: QPainter, rect: QRectF) -> None:
    painter.drawLine(rect.topLeft(), rect.bottomRight())
    painter.drawLine(rect.bottomLeft(), rect.topRight())
