"""Draws what each setting remembered against what it cost, as SVG."""

import math
from xml.sax.saxutils import escape

from gateway.evaluation.tuning.search import Point
from gateway.evaluation.tuning.tuner import Tuning

_WIDTH, _HEIGHT = 720, 460
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 680, 36, 400
_GREY, _GREEN = "#8d97a7", "#0b7f68"


def drawn(tuning: Tuning) -> str:
    points = [*tuning.tried, tuning.full, tuning.today]
    most = 20 * math.ceil(max(point.cost for point in points) / 20 + 0.25)
    least = min(10 * math.floor(min(tuning.min_recall, *(point.recall for point in points)) / 10), 90)

    def x(cost: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * cost / most, 1)

    def y(recall: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (recall - least) / (100 - least), 1)

    def dot(point: Point, colour: str, radius: int, label: str = "", below: int = 0) -> str:
        about = escape(f"{point.setting or label}: {point.recall}% at {point.cost}%")
        circle = f'<circle cx="{x(point.cost)}" cy="{y(point.recall)}" r="{radius}" fill="{colour}">'
        return f"{circle}<title>{about}</title></circle>{_text(x(point.cost), y(point.recall) + below, label, colour)}"

    shapes = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>']
    for cost in range(0, most + 1, 20 * math.ceil(most / 200)):
        shapes += f'<path d="M{x(cost)} {_TOP}V{_BOTTOM}" stroke="#e2e5ea"/>', _text(x(cost), _BOTTOM + 18, f"{cost}%")
    for recall in range(least, 101, 10 if least < 70 else 5):
        shapes += f'<path d="M{_LEFT} {y(recall)}H{_RIGHT}" stroke="#e2e5ea"/>', _text(42, y(recall) + 4, f"{recall}%")
    shapes += [
        f'<path d="M{_LEFT} {y(tuning.min_recall)}H{_RIGHT}" stroke="{_GREEN}" stroke-dasharray="5 4"/>',
        _text(_LEFT + 50, y(tuning.min_recall) - 6, "--min-recall", _GREEN),
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 16, "Cost after the provider's cache, beside the full history's"),
        _text(60, 18, "Remembered"),
        *(dot(point, _GREY, 4) for point in tuning.tried),
        dot(tuning.full, "#1b2028", 6, "full history", -12),
        dot(tuning.today, "#2563c9", 5, "today", 20),
        dot(tuning.choice, _GREEN, 6, "tuned", -12 if tuning.choice.cuts else 36),
    ]
    size = f'width="{_WIDTH}" height="{_HEIGHT}" font-family="sans-serif" font-size="13" text-anchor="middle"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n' + "\n".join(shapes) + "\n</svg>\n"


def _text(x: float, y: float, words: str, colour: str = "#1b2028") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}">{escape(words)}</text>' if words else ""
