"""Text drawn over the whole scene: recording indicator, prompt, notices, legend and meters."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from app.rendering import theme
from app.rendering.text import CENTER, draw_fitted_text, elide_text, measure_text
from recognition.offline.guided_recording import Prompt

_RECORDING_COLOR = QColor("#1f5c8b")  # Red is reserved for errors.
_GO_COLOR = QColor("#38efaa")
_CENTERED_WRAPPED = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap

_LIMB_LEGEND = "Solid limbs: left. Hollow: right."
_ARC_LEGEND = "Arrows: the network's strongest links"
_MAX_LEGEND_PIXELS = 100_000  # Wide enough that no entry wraps.

_PROMPT_TOP = 0.68  # Fraction of the scene's height.
_HEADLINE_HEIGHT = 0.62  # Fraction of the prompt's height.
_DETAIL_HEIGHT = 0.33  # Fraction of the prompt's height.
_TEXT_HEIGHT = 0.85  # Fraction of a line's height.
_MAX_TEXT_WIDTH = 0.94  # Fraction of a line's width.


def draw_recording_status(painter: QPainter, bounds: QRectF, text: str) -> None:
    """Draw `text` in a bar along the top edge."""
    painter.setFont(theme.create_font(theme.em_to_pixels(1.1), bold=True))
    bar = QRectF(0, 0, bounds.width(), 0)
    text_height = painter.boundingRect(bar, _CENTERED_WRAPPED, text).height()
    bar.setHeight(text_height + theme.em_to_pixels(0.6))
    painter.fillRect(bar, _RECORDING_COLOR)
    painter.setPen(theme.TEXT)
    painter.drawText(bar, _CENTERED_WRAPPED, text)


def draw_prompt(painter: QPainter, bounds: QRectF, prompt: Prompt) -> None:
    """Draw `prompt` large enough to read at a distance, on green during the "go" phase."""
    area = bounds.adjusted(0, bounds.height() * _PROMPT_TOP, 0, 0)
    is_go_phase = prompt.phase == "go"
    painter.fillRect(area, theme.with_opacity(_GO_COLOR if is_go_phase else theme.PANEL, 0.85))
    painter.setPen(theme.BACKGROUND if is_go_phase else theme.TEXT)
    headline_rect = QRectF(0, area.top(), area.width(), _HEADLINE_HEIGHT * area.height())
    detail_rect = QRectF(0, headline_rect.bottom(), area.width(), _DETAIL_HEIGHT * area.height())
    _draw_prompt_line(painter, headline_rect, prompt.headline, bold=True)
    _draw_prompt_line(painter, detail_rect, prompt.detail, bold=False)


def _draw_prompt_line(painter: QPainter, rect: QRectF, text: str, bold: bool) -> None:
    font_size = rect.height() * _TEXT_HEIGHT
    painter.setFont(theme.create_font(font_size, bold))
    text_width = max(1, painter.fontMetrics().horizontalAdvance(text))
    scale = min(1, _MAX_TEXT_WIDTH * rect.width() / text_width)
    painter.setFont(theme.create_font(font_size * scale, bold))
    painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)


def draw_notice(painter: QPainter, bounds: QRectF, text: str) -> None:
    """Draw `text` on a translucent box slightly above the center."""
    painter.setFont(theme.create_font(max(theme.em_to_pixels(1.2), bounds.height() / 30)))
    margin = theme.em_to_pixels(2)
    padding = theme.em_to_pixels(0.6)
    area = bounds.adjusted(margin, 0, -margin, -bounds.height() // 5)
    text_rect = painter.boundingRect(area, _CENTERED_WRAPPED, text)
    background_rect = text_rect.adjusted(-padding, -padding, padding, padding)
    painter.fillRect(background_rect, theme.with_opacity(theme.BACKGROUND, 0.75))
    painter.setPen(theme.MUTED.lighter(120))
    painter.drawText(area, _CENTERED_WRAPPED, text)


def draw_key_hint(painter: QPainter, bounds: QRectF, text: str) -> None:
    """Draw one line of `text`, dark on white, centered near the bottom edge."""
    font_size = max(theme.em_to_pixels(), bounds.height() / 45)
    rect = measure_text(text, font_size, _MAX_LEGEND_PIXELS).adjusted(
        0, 0, 2 * font_size, font_size
    )
    rect.moveCenter(bounds.center())
    rect.moveBottom(bounds.bottom() - 3 * font_size)
    painter.fillRect(rect.toRect(), theme.TEXT)
    painter.setFont(theme.create_font(font_size))
    painter.setPen(theme.BACKGROUND)
    painter.drawText(rect, CENTER, text)


def draw_meter(painter: QPainter, rect: QRectF, level: float, color: QColor) -> None:
    """Draw a horizontal bar that is filled to `level` in [0, 1]."""
    painter.fillRect(rect.toRect(), theme.BORDER)
    filled_rect = QRectF(rect)
    filled_rect.setWidth(rect.width() * min(1.0, max(0.0, level)))
    painter.fillRect(filled_rect.toRect(), color)


def draw_legend(painter: QPainter, bounds: QRectF, font_size: float, has_arcs: bool) -> QRectF:
    """Explain the limbs and, if `has_arcs`, the arcs along the bottom edge. Return the area."""
    entries = [(_LIMB_LEGEND, theme.TEXT)]
    if has_arcs:
        entries.append((_ARC_LEGEND, theme.EDGE))
    lines = [elide_text(text, font_size, _MAX_LEGEND_PIXELS) for text, _ in entries]
    is_single_row = sum(line.width + font_size for line in lines) <= bounds.width()
    area = QRectF()
    corner = bounds.bottomLeft()
    for (text, color), line in zip(entries, lines, strict=True):
        rect = QRectF(0, 0, line.width + font_size, line.height + font_size / 2)
        rect.moveBottomLeft(corner)
        corner = rect.bottomRight() if is_single_row else rect.topLeft()
        painter.fillRect(rect.toRect(), theme.with_opacity(theme.BACKGROUND, 0.8))
        draw_fitted_text(painter, rect, text, font_size, color)
        area |= rect
    return area
