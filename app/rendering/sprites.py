"""A cache of rendered images, for text and boxes that repeat from frame to frame."""

import math
from collections.abc import Callable, Hashable
from functools import lru_cache

from PySide6.QtCore import QPoint, QRectF, Qt
from PySide6.QtGui import QImage, QPainter

_MAX_SPRITE_COUNT = 256


def draw_sprite(
    painter: QPainter, rect: QRectF, draw: Callable[..., None], *arguments: Hashable
) -> None:
    """Draw what `draw(painter, rect, *arguments)` does, at the nearest whole pixel.

    `draw` is called only if its result is not cached. It must stay inside `rect`, and depend only
    on `arguments` and the size of `rect`.
    """
    pixel_ratio = painter.device().devicePixelRatio()
    sprite = _render_sprite(draw, rect.width(), rect.height(), pixel_ratio, arguments)
    painter.drawImage(QPoint(round(rect.left()), round(rect.top())), sprite)


@lru_cache(_MAX_SPRITE_COUNT)
def _render_sprite(
    draw: Callable[..., None],
    width: float,
    height: float,
    pixel_ratio: float,
    arguments: tuple[Hashable, ...],
) -> QImage:
    column_count, row_count = (max(1, math.ceil(side * pixel_ratio)) for side in (width, height))
    sprite = QImage(column_count, row_count, QImage.Format.Format_ARGB32_Premultiplied)
    sprite.setDevicePixelRatio(pixel_ratio)
    sprite.fill(Qt.GlobalColor.transparent)
    with QPainter(sprite) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        draw(painter, QRectF(0, 0, width, height), *arguments)
    return sprite
