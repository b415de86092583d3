"""The report's pictures, as SVG and as images inside the page."""

import base64
import html
import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from tf1train.data.types import Array

Points = Sequence[tuple[float, float]]

RIGHT_COLOUR, WRONG_COLOUR = (33, 102, 172), (203, 71, 26)
_WIDTH, _HEIGHT, _LEFT, _TOP, _RIGHT, _BOTTOM = 360, 230, 52, 30, 18, 38
_MOST_POINTS = 400


def line_chart(title: str, series: Mapping[str, Points]) -> str:
    """Lines over steps, with their names as CSS classes. Nothing if there are no points."""
    series = {name: _thinned(points) for name, points in series.items() if points}
    if not series:
        return ""
    xs, ys = zip(*(point for points in series.values() for point in points), strict=True)
    x_ticks, y_ticks = _ticks(0, max(*xs, 4)), _ticks(min(0, *ys), max(ys))

    def x_of(step: float) -> float:
        return _LEFT + step / x_ticks[-1] * (_WIDTH - _LEFT - _RIGHT)

    def y_of(value: float) -> float:
        share = (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        return _HEIGHT - _BOTTOM - share * (_HEIGHT - _TOP - _BOTTOM)

    parts = [_text(_LEFT, 16, title, "start", "title"), _text(_WIDTH / 2, _HEIGHT - 4, "step")]
    for tick in y_ticks:
        y = y_of(tick)
        parts.append(f'<path class="grid" d="M{_LEFT} {y:.1f}H{_WIDTH - _RIGHT}"/>')
        parts.append(_text(_LEFT - 6, y + 4, f"{tick:.4g}", "end"))
    for tick in x_ticks:
        label = f"{tick / 1000:g}k" if x_ticks[-1] >= 10_000 and tick else f"{tick:g}"
        parts.append(_text(x_of(tick), _HEIGHT - _BOTTOM + 16, label))
    for number, (name, points) in enumerate(reversed(series.items())):
        places = [(f"{x_of(step):.1f}", f"{y_of(value):.1f}") for step, value in points]
        parts.append(f'<polyline class="{name}" points="{" ".join(map(",".join, places))}"/>')
        if len(places) <= 30:
            parts += [f'<circle class="{name}" cx="{x}" cy="{y}" r="2.5"/>' for x, y in places]
        if len(series) > 1:
            parts.append(_text(_WIDTH - _RIGHT - 68 * number, 16, name, "end", name))
    head = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{html.escape(title)}">'
    return head + "".join(parts) + "</svg>"


def heat_map(count: int, labels: Array, predictions: Array) -> Image.Image:
    """The confusion matrix at a pixel a cell, or a pixel for a block of cells if it is huge."""
    block = math.ceil(count / 500)
    side = math.ceil(count / block)
    rows, columns = labels // block, predictions // block
    wrong = labels != predictions
    pixels = np.full((side, side, 3), 255.0)
    totals = np.maximum(np.bincount(rows, minlength=side), 1)[:, None]
    for chosen, colour in ((wrong, WRONG_COLOUR), (~wrong, RIGHT_COLOUR)):
        cells = np.bincount(rows[chosen] * side + columns[chosen], minlength=side * side)
        shares = cells.reshape(side, side) / totals
        # A single mistake must still show.
        strength = (0.25 + 0.75 * np.sqrt(shares[shares > 0]))[:, None]
        pixels[shares > 0] = 255 + strength * (np.array(colour) - 255)
    return Image.fromarray(pixels.astype(np.uint8))


def data_url(image: Image.Image, format: str) -> str:
    buffer = io.BytesIO()
    image.save(buffer, format, quality=85)
    return f"data:image/{format};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _text(x: float, y: float, text: str, anchor: str = "middle", style: str = "") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text class="{style}" {place}>{html.escape(text)}</text>'


def _thinned(points: Points) -> Points:
    if len(points) <= _MOST_POINTS:
        return points
    means = (part.mean(axis=0) for part in np.array_split(np.array(points), _MOST_POINTS))
    return [(step, value) for step, value in means]


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that enclose the range."""
    rough = (high - low or 1) / 5
    unit = 10 ** math.floor(math.log10(rough))
    step = unit * next(factor for factor in (1, 2, 5, 10) if factor * unit >= rough * 0.999)
    first = math.floor(low / step)
    return [step * i for i in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
