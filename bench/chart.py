"""Draws ratios of speed as horizontal bars in SVG, each with its target marked."""

import math
from dataclasses import dataclass
from html import escape

WIDTH, TOP, ROW, BAR = 760, 84, 26, 16
LEFT, RIGHT = 220, 700  # Of the bars, with the labels before them and the values after.
TICK = 0.5
MET, MISSED, INK, FAINT, GRID = "#2f7ab8", "#d9822b", "#1f2328", "#59636e", "#dde1e6"


@dataclass
class Bar:
    label: str
    value: float
    target: float


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    attributes = f'x="{x:.1f}" y="{y}" text-anchor="{anchor}" {style}'.strip()
    return f"<text {attributes}>{escape(words, quote=False)}</text>"


def upright(x: float, top: float, bottom: float, colour: str, width: float) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def row(bar: Bar, y: int, scale: float, style: str = "") -> list[str]:
    colour = MET if bar.value >= bar.target else MISSED
    return [
        text(LEFT - 10, y + BAR - 3, bar.label, "end", style),
        f'<rect x="{LEFT}" y="{y}" width="{bar.value * scale:.1f}" height="{BAR}" fill="{colour}"/>',
        upright(LEFT + bar.target * scale, y - 3, y + BAR + 3, INK, 2.5),
        text(WIDTH - 16, y + BAR - 3, f"{bar.value:.2f}x", "end", style),
    ]


def bar_chart(title: str, subtitle: str, bars: list[Bar], summary: Bar) -> str:
    ticks = math.ceil(max(max(bar.value, bar.target) for bar in [*bars, summary]) / TICK)
    scale = (RIGHT - LEFT) / (ticks * TICK)
    last = TOP + len(bars) * ROW + ROW // 2
    bottom, height = last + ROW, last + ROW + 32
    faint = f'fill="{FAINT}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"',
        f' viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(16, 28, title, style='font-size="16" font-weight="bold"'),
        text(16, 50, subtitle, style=faint),
        upright(RIGHT - 12, 37, 54, INK, 2.5),
        text(RIGHT - 4, 50, "Target", style=faint),
    ]
    for value in (tick * TICK for tick in range(ticks + 1)):
        x = LEFT + value * scale
        parts.append(upright(x, TOP - 10, bottom, FAINT if value == 1 else GRID, 1))
        parts.append(text(x, bottom + 18, f"{value:g}x", "middle", faint))
    for i, bar in enumerate(bars):
        parts += row(bar, TOP + i * ROW, scale)
    return "\n".join([*parts, *row(summary, last, scale, 'font-weight="bold"'), "</svg>\n"])
