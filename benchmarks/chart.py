"""The race's seconds as an SVG of bars."""

from collections.abc import Mapping
from html import escape

_COLOURS = {"lakegate": "#0b7a75", "bare": "#8a94a0", "dlt": "#c9ced4"}
_LEFT, _WIDTH, _BAR, _GAP = 190, 470, 15, 14
_LONGEST = 6
"""Bars are relative to lakegate's, and cut off at this many times its length."""


def draw(seconds: Mapping[str, Mapping[str, float]]) -> str:
    shapes, top = [], _GAP
    for title, times in seconds.items():
        shapes.append(f'<text x="{_LEFT - 10}" y="{top + 12}" text-anchor="end">{escape(title)}</text>')
        unit = times.get("lakegate") or min(times.values())
        for tool in (tool for tool in _COLOURS if tool in times):
            length = min(times[tool] / unit, _LONGEST) / _LONGEST * _WIDTH
            cut = " (bar cut off)" if times[tool] / unit > _LONGEST else ""
            shapes.append(
                f'<rect x="{_LEFT}" y="{top}" width="{length:.0f}" height="{_BAR - 2}" fill="{_COLOURS[tool]}"/>'
            )
            shapes.append(f'<text x="{_LEFT + length + 6:.0f}" y="{top + 11}">{tool} {times[tool]:.1f} s{cut}</text>')
            top += _BAR
        top += _GAP
    frame = f'xmlns="http://www.w3.org/2000/svg" width="840" height="{top}" font-family="sans-serif" font-size="12"'
    return "\n".join([f"<svg {frame}>", '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
