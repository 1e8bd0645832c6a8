"""Draws a chart of graphs as matrices and as arcs on a body."""

import math

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgb
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from capture.skeleton.frame import Float32Array
from recognition.inspection.chart import COLOR_GAMMA, Chart, Panel
from recognition.inspection.figure_layout import (
    GAP,
    MARGIN,
    MM_PER_POINT,
    NAME_PADDING,
    SMALL_POINTS,
    TEXT_POINTS,
    Box,
    Grid,
    arrange_panels,
    create_font,
    measure_text,
    wrap_text,
)
from recognition.inspection.figure_options import FigureOptions
from recognition.inspection.figure_page import (
    BONE_COLOR,
    LINE_COLOR,
    LINE_POINTS,
    NEGATIVE_COLOR,
    POSITIVE_COLOR,
    Page,
    get_line_height,
)
from recognition.inspection.poses import compute_arc_control_point, list_drawn_bones

_COLOR_STEPS = 256
_MIN_ARC_INTENSITY = 0.3  # Without matrices, the scale omits the colors that a line would not show.

# In meters on the drawn body.
_BONE_WIDTH = 0.022
_MAX_ARC_WIDTH = 0.022
_MAX_CIRCLE_RADIUS = 0.15
_MARKER_RADIUS = 0.035
_POSE_PADDING = 0.16
_SIDE_LABEL_OFFSET = (0.22, -0.26)  # From the shoulder.
_MIN_ARC_POINTS = 0.55

# In millimeters.
_COLOR_BAR_WIDTH = 50
_COLOR_BAR_HEIGHT = 2.2
_TICK_LABEL_HEIGHT = 4


def _create_color_scale(max_weight: float, is_signed: bool, min_intensity: float) -> ScalarMappable:
    # An odd count makes 0 white, and an even count keeps the sign of the smallest weights.
    step_count = _COLOR_STEPS if min_intensity else _COLOR_STEPS + 1
    values = np.linspace(-1 if is_signed else 0, 1, step_count)[:, None]
    end_colors = np.where(values >= 0, to_rgb(POSITIVE_COLOR), to_rgb(NEGATIVE_COLOR))
    intensities = min_intensity + (1 - min_intensity) * np.abs(values) ** COLOR_GAMMA
    colors = 1 + (end_colors - 1) * intensities
    return ScalarMappable(
        Normalize(values.item(0) * max_weight, max_weight), ListedColormap(colors)
    )


class ChartPainter:
    """Draws the heading, the panels, the color bar and the notes of a chart."""

    def __init__(self, page: Page, chart: Chart, options: FigureOptions, joint: int | None) -> None:
        self._page = page
        self._chart = chart
        self._options = options
        self._joint = joint
        self._grid: Grid = arrange_panels(chart, options.width_mm, options.style)
        self._max_weight = (
            chart.max_weight if self._grid.matrix else chart.find_max_body_weight(joint)
        )
        min_intensity = 0 if self._grid.matrix or joint is not None else _MIN_ARC_INTENSITY
        self._colors = _create_color_scale(self._max_weight, chart.is_signed, min_intensity)

    def draw_chart(self) -> None:
        """Append the chart to the page."""
        page = self._page
        chart = self._chart
        page.add_heading(chart.title, chart.subtitle, self._options)
        for series in chart.series[:-1]:
            page.add_paragraph(series.legend, TEXT_POINTS)
        page.bottom += GAP
        self._draw_panels()
        self._draw_color_bar()
        page.add_paragraph(" ".join([*self._list_keys(), *chart.list_notes()]), SMALL_POINTS)

    def _get_color(self, weight: float) -> tuple[float, float, float]:
        red, green, blue, _ = self._colors.to_rgba(np.array([weight]))[0]
        return red, green, blue

    def _list_keys(self) -> list[str]:
        """Return sentences that explain the symbols."""
        keys = []
        if self._grid.skeleton and self._joint is None:
            count = self._chart.view.top
            keys.append(f"Arrows: up to {count} strongest edges, from source to target joint.")
        elif self._grid.skeleton and self._joint is not None:
            name = self._chart.graphs.layout.joints[self._joint]
            keys.append(f"Circle area: weight of the edge from that joint to {name} (black dot).")
        if self._grid.matrix:
            keys.append("Matrix rows are targets, and columns are sources.")
        return keys

    def _format_title(self, panel: Panel) -> list[str]:
        font = create_font(TEXT_POINTS)
        width = self._grid.column_width - 1
        series = panel.series
        heading = series.title if measure_text(series.title, font) <= width else series.symbol
        layer_texts = [panel.layer_name, panel.agreement_text]
        if measure_text(joined := ", ".join(filter(None, layer_texts)), font) <= width:
            layer_texts = [joined]
        return [line for text in (heading, *layer_texts) for line in wrap_text(text, font, width)]

    def _draw_panels(self) -> None:
        page = self._page
        grid = self._grid
        panels = self._chart.panels
        titles = list(map(self._format_title, panels))
        line_height = get_line_height(TEXT_POINTS)
        title_height = line_height * max(map(len, titles)) + 0.5
        for index, (panel, title) in enumerate(zip(panels, titles, strict=True)):
            row, column = divmod(index, grid.column_count)
            left = grid.left + column * grid.column_width
            top = page.bottom + row * (title_height + grid.row_height)
            skeleton, matrix = (
                box and box._replace(left=left + box.left, top=top + title_height + box.top)
                for box in (grid.skeleton, grid.matrix)
            )
            title_box = matrix or skeleton
            assert title_box
            for number, line in enumerate(title):
                x = title_box.left + title_box.width / 2
                page.draw_text(
                    x, top + (number + 0.5) * line_height, line, create_font(TEXT_POINTS)
                )
            if skeleton:
                self._draw_skeleton(panel, skeleton)
            if matrix:
                is_in_last_row = index + grid.column_count >= len(panels)
                self._draw_matrix(panel, matrix)
                self._draw_joint_names(
                    matrix, column == 0, is_in_last_row or not grid.footer_height
                )
        row_count = math.ceil(len(panels) / grid.column_count)
        page.bottom += row_count * (title_height + grid.row_height) + grid.footer_height

    def _draw_matrix(self, panel: Panel, box: Box) -> None:
        offsets = np.linspace(0, box.width, len(panel.matrix) + 1)
        self._page.canvas.pcolormesh(
            box.left + offsets,
            box.top + offsets,
            panel.matrix,
            cmap=self._colors.cmap,
            vmin=-self._max_weight if self._chart.is_signed else 0,
            vmax=self._max_weight,
            edgecolors="face",  # Otherwise PDF viewers show seams between the cells.
            linewidth=0.1,
        )
        frame = Rectangle(box[:2], *box[2:], fill=False, color=LINE_COLOR, linewidth=LINE_POINTS)
        self._page.canvas.add_artist(frame)

    def _draw_joint_names(self, box: Box, names_rows: bool, names_columns: bool) -> None:
        names = self._chart.graphs.layout.joints
        font = create_font(SMALL_POINTS)
        for index, name in enumerate(names):
            offset = (index + 0.5) * box.width / len(names)
            if names_rows:
                self._page.draw_text(box.left - NAME_PADDING, box.top + offset, name, font, "right")
            if names_columns:
                top = box.top + box.height + NAME_PADDING
                self._page.draw_text(box.left + offset, top, name, font, "right", rotation=90)

    def _draw_skeleton(self, panel: Panel, box: Box) -> None:
        graphs = panel.series.graphs
        is_visible = graphs.visibility[-1] > 0
        if not is_visible.any():
            return
        lower = graphs.pose[-1, is_visible].min(0) - _POSE_PADDING
        upper = graphs.pose[-1, is_visible].max(0) + _POSE_PADDING
        scale = float(min(np.array(box[2:]) / (upper - lower)))
        center = np.array([box.left + box.width / 2, box.top + box.height / 2])
        positions = (graphs.pose[-1] - (lower + upper) / 2) * scale + center

        canvas = self._page.canvas
        bones = [list(bone) for bone in list_drawn_bones(graphs.layout)]
        lines = [positions[bone] for bone in bones if is_visible[bone].all()]
        bone_points = _BONE_WIDTH * scale / MM_PER_POINT
        canvas.add_collection(LineCollection(lines, colors=BONE_COLOR, linewidths=bone_points))
        xs, ys = positions[is_visible].T
        canvas.scatter(xs, ys, s=(2 * bone_points) ** 2, color=BONE_COLOR, linewidths=0)
        parts = graphs.layout.parts
        for part, side in (("left_shoulder", 1), ("right_shoulder", -1)):
            if not self._chart.view.live_pose and is_visible[shoulder := parts.index(part)]:
                x, y = positions[shoulder] + scale * np.array(_SIDE_LABEL_OFFSET) * (side, 1)
                self._page.draw_text(x, y, part[0].upper(), create_font(SMALL_POINTS))
        points = [complex(*position) for position in positions]
        if self._joint is None:
            self._draw_arcs(panel, points, complex(*center), scale)
        else:
            self._draw_circles(panel.get_incoming_weights(self._joint), points, scale)
            marker = Circle(positions[self._joint], _MARKER_RADIUS * scale, color="black", zorder=4)
            canvas.add_artist(marker)

    def _draw_arcs(
        self, panel: Panel, points: list[complex], center: complex, scale: float
    ) -> None:
        for listener, speaker, weight in reversed(panel.find_arcs(self._chart.view.top)):
            start = points[speaker]
            end = points[listener]
            curve = (start, compute_arc_control_point(start, end, center), end)
            strength = abs(weight) / self._max_weight
            width = max(_MIN_ARC_POINTS, strength * _MAX_ARC_WIDTH * scale / MM_PER_POINT)
            vertices = [(point.real, point.imag) for point in curve]
            arrow = FancyArrowPatch(
                path=Path(vertices, [Path.MOVETO, Path.CURVE3, Path.CURVE3]),
                arrowstyle="-|>",
                mutation_scale=4 + 2 * width,
                linewidth=width,
                color=self._get_color(weight),
                zorder=3,
            )
            self._page.canvas.add_artist(arrow)

    def _draw_circles(self, weights: Float32Array, points: list[complex], scale: float) -> None:
        for joint in np.argsort(-np.abs(weights))[: np.count_nonzero(weights)]:
            circle = Circle(
                (points[joint].real, points[joint].imag),
                _MAX_CIRCLE_RADIUS * scale * math.sqrt(abs(weights[joint]) / self._max_weight),
                facecolor=self._get_color(weights[joint]),
                edgecolor=POSITIVE_COLOR if weights[joint] > 0 else NEGATIVE_COLOR,
                linewidth=LINE_POINTS,
                zorder=3,
            )
            self._page.canvas.add_artist(circle)

    def _draw_color_bar(self) -> None:
        page = self._page
        axes = page.add_axes(
            (page.width - _COLOR_BAR_WIDTH) / 2, _COLOR_BAR_WIDTH, _COLOR_BAR_HEIGHT
        )
        color_bar = page.figure.colorbar(
            self._colors, axes, orientation="horizontal", ticks=MaxNLocator(4), format="{x:g}"
        )
        color_bar.outline.set_linewidth(LINE_POINTS)
        page.bottom += _TICK_LABEL_HEIGHT
        font = create_font(TEXT_POINTS)
        for line in wrap_text(self._chart.value_name, font, page.width - 2 * MARGIN):
            page.draw_text(page.width / 2, page.bottom + 1, line, font)
            page.bottom += get_line_height(TEXT_POINTS)
        page.bottom += 1
