"""Print figures of graphs, comparisons and deletion curves, drawn with matplotlib."""

import io
from dataclasses import replace
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from recognition.inspection.chart import Chart, create_chart, format_origin
from recognition.inspection.chart_painter import ChartPainter
from recognition.inspection.figure_layout import (
    GAP,
    SMALL_POINTS,
    TEXT_POINTS,
)
from recognition.inspection.figure_options import FigureOptions
from recognition.inspection.figure_page import (
    BONE_COLOR,
    LINE_COLOR,
    NEGATIVE_COLOR,
    POSITIVE_COLOR,
    Page,
)
from recognition.inspection.results import DeletionCurve, Result, View

_PRINT_DPI = 600
_PREVIEW_DPI = 130
# Matplotlib's defaults instead of a notebook's theme, and text that stays text in vector files.
_STYLE: list[Any] = [
    "default",
    {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "kinegraph"},
]

# In millimeters.
_AXIS_LABEL_SIZE = 11
_MAX_PLOT_HEIGHT = 70

_SHI_STYLE = "shi-2019"
_SHI_LAYERS = (2, 4, 6)
_SHI_PARTS = ("right_thumb", "right_hand", "right_wrist")  # The paper's joint, then its nearest.


def create_figure(
    content: Result,
    view: View | None = None,
    options: FigureOptions | None = None,
    *,
    joint: int | None = None,
) -> Figure:
    """Draw `content` as a matplotlib figure.

    Args:
        content: `Graphs`, a `Comparison` or a `DeletionCurve`.
        view: The part, layers and edges to draw.
        options: The width, style and title.
        joint: Index of a joint whose incoming weights are drawn as circles, instead of arcs.
    """
    options = options or FigureOptions()
    with matplotlib.style.context(_STYLE):
        page = Page(options.width_mm)
        if isinstance(content, DeletionCurve):
            _draw_deletion_curve(page, content, options)
            return page.finalize_figure()
        chart = create_chart(content, view or View())
        if options.style == _SHI_STYLE:
            chart, joint = _apply_shi_preset(chart, joint)
            options = replace(options, style="skeleton")
        ChartPainter(page, chart, options, joint).draw_chart()
        return page.finalize_figure()


def encode_figure(figure: Figure, file_format: str, dpi: int = _PRINT_DPI) -> bytes:
    """Return the contents of a "pdf", "svg" or "png" file."""
    buffer = io.BytesIO()
    with matplotlib.style.context(_STYLE):
        figure.savefig(buffer, format=file_format, dpi=dpi)
    return buffer.getvalue()


def render_preview(content: Result) -> bytes:
    """Return the default figure as a PNG for the screen."""
    return encode_figure(create_figure(content), "png", _PREVIEW_DPI)


def _apply_shi_preset(chart: Chart, joint: int | None) -> tuple[Chart, int]:
    """Select the right hand and three layers, unless the caller has selected others."""
    layers = chart.layers
    if chart.view.layers is None:
        layers = _SHI_LAYERS if len(layers) > _SHI_LAYERS[-1] else layers[: len(_SHI_LAYERS)]
    if joint is None:
        parts = chart.graphs.layout.parts
        joint = next((parts.index(part) for part in _SHI_PARTS if part in parts), len(parts) - 1)
    return replace(chart, layers=layers), joint


def _draw_deletion_curve(page: Page, curve: DeletionCurve, options: FigureOptions) -> None:
    page.add_heading(
        f"Deletion curve: {curve.label}", format_origin(*curve.description[:3]), options
    )
    page.bottom += GAP
    width = page.width - _AXIS_LABEL_SIZE - GAP
    axes = page.add_axes(_AXIS_LABEL_SIZE, width, min(_MAX_PLOT_HEIGHT, 0.65 * width))
    percentages = curve.cut_percentages
    axes.fill_between(
        percentages, curve.random.min(0), curve.random.max(0), color=BONE_COLOR, alpha=0.4, lw=0
    )
    line_styles = zip((POSITIVE_COLOR, NEGATIVE_COLOR, LINE_COLOR), ("o-", "s--", ":"), strict=True)
    for (name, scores), (color, style) in zip(curve.series.items(), line_styles, strict=True):
        axes.plot(percentages, scores, style, color=color, label=name, lw=1, ms=2.5, clip_on=False)
    axes.set(xlim=(0, percentages[-1] or 1), ylim=(0, 1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"Edges cut (% of {curve.edge_count})", fontsize=TEXT_POINTS, labelpad=2)
    axes.set_ylabel("Probability of the action", fontsize=TEXT_POINTS, labelpad=2)
    axes.legend(fontsize=SMALL_POINTS, edgecolor="none")
    page.bottom += _AXIS_LABEL_SIZE - GAP
    page.add_paragraph("The band is the range of the random orders.", SMALL_POINTS)
