"""The things in a generated street scene, as flat parts in a unit square with y pointing down."""

from typing import NamedTuple


class Part(NamedTuple):
    """Two points are the corners of an ellipse's box; more are a polygon's."""

    paint: str
    points: tuple[tuple[float, float], ...]


class Shape(NamedTuple):
    width: float  # in metres
    height: float
    parts: tuple[Part, ...]


def _block(paint: str, x1: float, y1: float, x2: float, y2: float) -> Part:
    return Part(paint, ((x1, y1), (x2, y1), (x2, y2), (x1, y2)))


def _oval(paint: str, x1: float, y1: float, x2: float, y2: float) -> Part:
    return Part(paint, ((x1, y1), (x2, y2)))


def _vehicle(height: float, roof_start: float, roof_end: float) -> Shape:
    body = ((0, 0.85), (0, 0.42), (roof_start - 0.1, 0.4), (roof_start, 0), (roof_end, 0))
    glass = ((roof_start - 0.04, 0.38), (roof_start + 0.03, 0.08), (roof_end - 0.03, 0.08))
    parts = (
        Part("body", (*body, (roof_end + 0.14, 0.4), (1, 0.5), (1, 0.85))),
        Part("glass", (*glass, (roof_end + 0.07, 0.38))),
        _oval("dark", 0.1, 0.62, 0.3, 1),
        _oval("dark", 0.68, 0.62, 0.88, 1),
    )
    return Shape(3.2, height, parts)


# Cars and vans look alike, and so do pedestrians and cyclists.
OBJECTS = {
    "car": _vehicle(1.45, 0.26, 0.62),
    "van": _vehicle(1.75, 0.12, 0.68),
    "pedestrian": Shape(
        0.85,
        1.9,
        (
            Part(
                "dark",
                ((0.2, 0.55), (0.8, 0.55), (1, 1), (0.65, 1), (0.5, 0.75), (0.35, 1), (0, 1)),
            ),
            _block("body", 0.1, 0.18, 0.9, 0.6),
            _oval("skin", 0.27, 0, 0.73, 0.2),
        ),
    ),
    "cyclist": Shape(
        1.25,
        1.9,
        (
            _oval("dark", 0, 0.68, 0.42, 1),
            _oval("dark", 0.58, 0.68, 1, 1),
            _block("dark", 0.36, 0.55, 0.6, 0.86),
            Part("body", ((0.35, 0.18), (0.7, 0.18), (0.88, 0.58), (0.22, 0.6))),
            _oval("skin", 0.4, 0, 0.7, 0.2),
        ),
    ),
}

# These have no label, and hide what is behind them.
CLUTTER = (
    Shape(1.9, 1.15, (_oval("leaves", 0, 0.2, 0.6, 1), _oval("leaves", 0.3, 0, 1, 1))),
    Shape(0.75, 2.2, (_block("dark", 0.38, 0.3, 0.62, 1), _oval("body", 0, 0, 1, 0.34))),
    Shape(1.0, 1.2, (_block("body", 0.08, 0.12, 0.92, 1), _block("dark", 0, 0, 1, 0.15))),
)
