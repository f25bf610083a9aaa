"""Convex polygons. A point is a complex number, and a polygon goes clockwise, as a sector does."""

import cmath
from collections.abc import Sequence

Edge = tuple[complex, complex]
Polygon = Sequence[complex]


def snap(point: complex) -> complex:
    """To whole map units, so that two polygons can share an edge exactly."""
    return complex(round(point.real), round(point.imag))


def edges(polygon: Polygon) -> list[Edge]:
    return list(zip(polygon, [*polygon[1:], polygon[0]], strict=True))


def outward(edge: Edge) -> complex:
    """The unit vector to its left."""
    return 1j * (edge[1] - edge[0]) / abs(edge[1] - edge[0])


def dot(first: complex, second: complex) -> float:
    return first.real * second.real + first.imag * second.imag


def middle(polygon: Polygon) -> complex:
    return sum(polygon) / len(polygon)


def depth(point: complex, polygon: Polygon) -> float:
    """How far inside it lies. Outside, minus its distance or a little less."""
    return min(dot(edge[0] - point, outward(edge)) for edge in edges(polygon))


def are_apart(first: Polygon, second: Polygon, gap: float) -> bool:
    """Whether some edge's direction shows them to be `gap` apart or more."""
    for own, other in ((first, second), (second, first)):
        for normal in map(outward, edges(own)):
            if min(dot(x, normal) for x in other) - max(dot(x, normal) for x in own) >= gap:
                return True
    return False


def is_convex(polygon: Polygon) -> bool:
    return all(depth(point, polygon) > -1e-6 for point in polygon)


def regular(corners: int) -> list[complex]:
    """With a first edge from 0.5 to -0.5, and all else above that."""
    points, step = [0.5 + 0j], -1 + 0j
    for _ in range(corners - 1):
        points.append(points[-1] + step)
        step *= cmath.rect(1, -cmath.tau / corners)
    return points
