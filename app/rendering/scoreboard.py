"""Finished events: the feed of recent ones, and the counts per person."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter

from app.rendering import theme
from app.rendering.sprites import draw_sprite
from app.rendering.text import LEFT, draw_person_badge, measure_text
from recognition.events import Event

_FEED_SECONDS = 8.0  # How long after its end an event is listed.
_MAX_LABEL_LENGTH = 28
_MIN_FONT_PIXELS = 6
_FONT_STEP_FACTOR = 0.92
_BACKGROUND_COLOR = theme.with_opacity(theme.PANEL, 0.85)
# In font sizes.
_BADGE_COLUMN_WIDTH = 1.9
_BADGE_RADIUS = 0.62
_ROW_PADDING = 0.45

Row = tuple[int, str]
"""A person id and the text beside its badge."""


def list_feed_rows(events: Sequence[Event], time: float) -> list[Row]:
    """Return a row per event that ended shortly before the source time `time`, newest first."""
    return [
        (event.person, _format_label(event.label))
        for event in reversed(events)
        if event.start <= time and time - event.end < _FEED_SECONDS
    ]


def list_count_rows(counts: Mapping[int, Mapping[str, int]]) -> list[Row]:
    """Return a row per person with all of `counts[person_id][label]`, in a stable order."""
    rows = []
    for person_id, person_counts in sorted(counts.items()):
        entries = (
            f"{_format_label(label)}\N{NO-BREAK SPACE}\N{MULTIPLICATION SIGN}{count}"
            for label, count in sorted(person_counts.items())
        )
        rows.append((person_id, ",  ".join(entries) or "nothing yet"))
    return rows


def _format_label(label: str) -> str:
    """Shorten a long `label`, and prevent line breaks within it."""
    if len(label) > _MAX_LABEL_LENGTH:
        label = label[: _MAX_LABEL_LENGTH - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return label.replace(" ", "\N{NO-BREAK SPACE}").replace("-", "\N{NON-BREAKING HYPHEN}")


@lru_cache(16)
def _fit_rows(
    rows: tuple[Row, ...], title: str, width: float, height: float, font_size: float
) -> tuple[float, float, tuple[float, ...]]:
    """Return the font size that fits, the used width, and the heights of the title and rows."""
    while True:
        text_width = width - (_BADGE_COLUMN_WIDTH + _ROW_PADDING) * font_size
        texts = (title, *(text for _, text in rows))
        rects = [measure_text(text, font_size, text_width) for text in texts]
        heights = [rect.height() + _ROW_PADDING * font_size for rect in rects]
        unused_width = text_width - max(rect.width() for rect in rects)
        if (sum(heights) <= height and unused_width >= 0) or font_size <= _MIN_FONT_PIXELS:
            return font_size, min(width, width - unused_width + 1), tuple(heights)
        font_size *= _FONT_STEP_FACTOR


def draw_person_rows(
    painter: QPainter,
    area: QRectF,
    title: str,
    rows: Sequence[Row],
    max_font_size: float,
    align_right: bool = False,
) -> QRectF:
    """Draw `title` and all `rows` at the top of `area`, in a font that is small enough to fit.

    Returns:
        The rectangle that was used.
    """
    font_size, width, heights = _fit_rows(
        tuple(rows), title, area.width(), area.height(), max_font_size
    )
    left = area.right() - width if align_right else area.left()
    box = QRectF(left, area.top(), width, sum(heights))
    draw_sprite(painter, box, _draw_rows, title, tuple(rows), font_size, heights)
    return box


def _draw_rows(
    painter: QPainter,
    box: QRectF,
    title: str,
    rows: Sequence[Row],
    font_size: float,
    heights: Sequence[float],
) -> None:
    left = box.left()
    width = box.width()
    padding = _ROW_PADDING * font_size
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(_BACKGROUND_COLOR)
    painter.drawRoundedRect(box, padding, padding)
    font = theme.create_font(font_size)
    painter.setFont(font)
    painter.setPen(theme.MUTED)
    painter.drawText(QRectF(left + padding, box.top(), width, heights[0]), LEFT, title)
    top = box.top() + heights[0]
    indent = _BADGE_COLUMN_WIDTH * font_size
    for (person_id, text), height in zip(rows, heights[1:], strict=True):
        badge_center = QPointF(left + indent / 2, top + height / 2)
        draw_person_badge(painter, badge_center, _BADGE_RADIUS * font_size, person_id)
        painter.setFont(font)
        painter.setPen(theme.TEXT)
        rect = QRectF(left + indent, top, width - indent - padding, height)
        painter.drawText(rect, LEFT | Qt.TextFlag.TextWordWrap, text)
        top += height
