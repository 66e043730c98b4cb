"""Draws a suite as SVG: lines over a logarithmic axis if x is a number, else bars."""
import math
from dataclasses import dataclass
from html import escape
from typing import Iterator, Union

WIDTH, HEIGHT, MARGIN, LABEL_WIDTH, BAR_PITCH = 720, 380, 60, 260, 34
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]


@dataclass(frozen=True)
class Point:
    series: str
    x: Union[int, float, str]
    median: float
    least: float
    most: float


def show(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def text(x: float, y: float, content: str, anchor: str = "start", colour: str = "#222") -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">'
            f"{escape(content)}</text>")


def line(x1: float, y1: float, x2: float, y2: float, colour: str = "#222") -> str:
    return f'<line x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}" stroke="{colour}"/>'


def bars(points: list[Point], colours: dict[str, str], top: float) -> Iterator[str]:
    scale = (WIDTH - LABEL_WIDTH - 2 * MARGIN) / top
    for row, point in enumerate(points):
        y = MARGIN + row * BAR_PITCH
        yield text(LABEL_WIDTH - 8, y + 16, ": ".join(filter(None, (str(point.x), point.series))),
                   "end")
        yield (f'<rect x="{LABEL_WIDTH}" y="{y}" width="{max(point.median, 0) * scale:.1f}" '
               f'height="22" fill="{colours[point.series]}"/>')
        yield line(LABEL_WIDTH + point.least * scale, y + 11, LABEL_WIDTH + point.most * scale,
                   y + 11)
        yield text(LABEL_WIDTH + point.most * scale + 8, y + 16, show(point.median))


def lines(points: list[Point], colours: dict[str, str], top: float, x_label: str) -> Iterator[str]:
    logs = [math.log(float(point.x)) for point in points]
    span, bottom = max(logs) - min(logs) or 1, HEIGHT - MARGIN

    def x_of(point: Point) -> float:
        return 1.5 * MARGIN + (math.log(float(point.x)) - min(logs)) / span * (WIDTH - 4 * MARGIN)

    def y_of(value: float) -> float:
        return bottom - value / top * (bottom - MARGIN)

    yield line(MARGIN, bottom, WIDTH - 2 * MARGIN, bottom)
    yield text(MARGIN - 6, bottom + 4, "0", "end")
    yield text(WIDTH / 2, HEIGHT - 15, x_label, "middle")
    for row, (series, colour) in enumerate(colours.items()):
        own = [point for point in points if point.series == series]
        path = " ".join(f"{x_of(point):.1f},{y_of(point.median):.1f}" for point in own)
        yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield text(WIDTH - 1.8 * MARGIN, MARGIN + 20 * row, series, colour=colour)
        for point in own:
            x, y = x_of(point), y_of(point.median)
            yield line(x, y_of(point.least), x, y_of(point.most), colour)
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}"/>'
            is_lower = any(other.x == point.x and other.median > point.median for other in points)
            yield text(x, y + (20 if is_lower else -10), show(point.median), "middle", colour)
            yield text(x, bottom + 18, f"{point.x:,}", "middle")


def plot(title: str, x_label: str, points: list[Point]) -> str:
    names = dict.fromkeys(point.series for point in points)
    colours = {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(names)}
    top = max(max(point.most for point in points), 1e-9)
    has_bars = isinstance(points[0].x, str)
    height = MARGIN + BAR_PITCH * len(points) + 10 if has_bars else HEIGHT
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>', text(20, 28, title),
        *(bars(points, colours, top) if has_bars else lines(points, colours, top, x_label)),
        "</svg>\n"])
