"""Text that is fitted to a rectangle, and the numbered badge that identifies a person."""

from functools import lru_cache
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetrics, QFontMetricsF, QPainter

from app.rendering import theme
from app.rendering.sprites import draw_sprite

CENTER = Qt.AlignmentFlag.AlignCenter
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
TOP_CENTER = Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop

_MIN_FONT_PIXELS = 6
_FONT_STEP_FACTOR = 0.92
_BADGE_FONT_RADII = 1.45


class ElidedText(NamedTuple):
    """One line of text and its size in pixels."""

    text: str
    width: int
    height: int


def measure_text(text: str, font_size: float, width: float, bold: bool = False) -> QRectF:
    """Return the bounding rectangle of `text` when it is wrapped at `width` pixels."""
    metrics = QFontMetricsF(theme.create_font(font_size, bold))
    return metrics.boundingRect(QRectF(0, 0, width, 0), Qt.TextFlag.TextWordWrap, text)


@lru_cache(1024)
def elide_text(text: str, font_size: float, max_width: int, bold: bool = False) -> ElidedText:
    """Shorten one line of `text` to `max_width` pixels, and measure it."""
    metrics = QFontMetrics(theme.create_font(font_size, bold))
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, max_width)
    return ElidedText(text, metrics.horizontalAdvance(text), metrics.height())


def _fit_font_size(text: str, width: float, height: float, font_size: float, bold: bool) -> float:
    while font_size > _MIN_FONT_PIXELS:
        rect = measure_text(text, font_size, width, bold)
        if rect.width() <= width and rect.height() <= height:
            break
        font_size *= _FONT_STEP_FACTOR
    return font_size


def draw_fitted_text(
    painter: QPainter,
    rect: QRectF,
    text: str,
    max_font_size: float,
    color: QColor = theme.TEXT,
    *,
    bold: bool = False,
    alignment: Qt.AlignmentFlag = CENTER,
) -> None:
    """Draw `text` with word wrap, at the largest size up to `max_font_size` that fits `rect`."""
    draw_sprite(painter, rect, _draw_text, text, max_font_size, color.rgba(), bold, alignment)


def _draw_text(
    painter: QPainter,
    rect: QRectF,
    text: str,
    max_font_size: float,
    rgba: int,
    bold: bool,
    alignment: Qt.AlignmentFlag,
) -> None:
    font_size = _fit_font_size(text, rect.width(), rect.height(), max_font_size, bold)
    painter.setFont(theme.create_font(font_size, bold))
    painter.setPen(QColor.fromRgba(rgba))
    painter.drawText(rect, alignment | Qt.TextFlag.TextWordWrap, text)


def draw_person_badge(painter: QPainter, center: QPointF, radius: float, person_id: int) -> None:
    """Draw `person_id` on a disc of the person's color."""
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(theme.get_person_color(person_id))
    painter.drawEllipse(center, radius, radius)
    text = str(person_id)
    font_size = radius * _BADGE_FONT_RADII * min(1.0, 1.6 / len(text))
    painter.setFont(theme.create_font(font_size, bold=True))
    painter.setPen(theme.BACKGROUND)
    rect = QRectF(center.x() - radius, center.y() - radius, 2 * radius, 2 * radius)
    painter.drawText(rect, CENTER | Qt.TextFlag.TextDontClip, text)
