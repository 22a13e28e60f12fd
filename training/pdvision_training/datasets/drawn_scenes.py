"""Made-up stereo scenes with exact disparity: slanted planes, thin rods, fences, tiles and blank walls."""

from collections import namedtuple
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.solvers.jit import allocating, inlined

Texture = NDArray[np.uint8]  # (height, width, 3)
_STEEPEST = 0.55
_ENDLESS = 1e4

# A patch of surface. Its disparity is level + across * u + down * v + bend * v ** 2, at (u, v) from its middle (x, y).
# Its outline is a turned superellipse, and its look a texture over a shaded paint. Lengths are the left view's pixels.
# The texture may repeat, as tiles do, and be hardened towards two tones, as print is.
Surface = namedtuple(
    "Surface",
    "x y radius_a radius_b angle power waviness bar_period level across down bend "
    "texture_a texture_b zoom_a zoom_b contrast red green blue shade_a shade_b period_a period_b hardness truth_offset",
)


@inlined
def _mirrored(at: float, size: int) -> float:
    at = abs(at)
    at -= 2 * (size - 1) * int(at / (2 * (size - 1)))
    return min(at, 2 * (size - 1) - at, size - 1.001)


@inlined
def _repeated(at: float, period: float) -> float:
    return abs(at - period * np.floor(at / period + 0.5)) if period else at


@inlined
def _cover(surface: Any, a: float, b: float) -> float:
    """The share of the pixel at (a, b), along the surface's own axes, that it hides."""
    p, q, thinnest = abs(a / surface.radius_a), abs(b / surface.radius_b), min(surface.radius_a, surface.radius_b)
    if max(p, q) > 1.4 + 1 / thinnest:
        return 0.0
    reach = max(p, q) if surface.power > 4 else (p**surface.power + q**surface.power) ** (1 / surface.power)
    if surface.waviness:
        turn = np.arctan2(b / surface.radius_b, a / surface.radius_a)
        reach /= 1 + surface.waviness * (np.sin(3 * turn + surface.texture_a) + np.sin(7 * turn) / 2)
    cover = min(max((1 - reach) * thinnest + 0.5, 0.0), 1.0)
    if surface.bar_period:
        phase = a / surface.bar_period
        cover *= min(max(surface.bar_period * (0.2 - abs(phase - np.floor(phase) - 0.5)) + 0.5, 0.0), 1.0)
    return cover


@allocating
def _draw(surface: Any, texture: Any, right: bool, view: Any, nearest: Any, truth: Any) -> None:
    cos, sin, paint = np.cos(surface.angle), np.sin(surface.angle), (surface.red, surface.green, surface.blue)
    column = _mirrored(surface.texture_a + surface.zoom_a * surface.period_a / 4, texture.shape[1])
    row = _mirrored(surface.texture_b + surface.zoom_b * surface.period_b / 4, texture.shape[0])
    middle = texture[int(row), int(column), 1] / 255
    for y in range(view.shape[0]):
        v = y - surface.y
        level = surface.level + surface.down * v + surface.bend * v * v
        for x in range(view.shape[1]):
            u = (x - surface.x + level) / (1 - surface.across) if right else x - surface.x
            disparity = level + surface.across * u
            if disparity < nearest[y, x]:
                continue
            a, b = u * cos + v * sin, v * cos - u * sin
            cover = _cover(surface, a, b)
            if not cover:
                continue
            shade = min(max(1 + surface.shade_a * a + surface.shade_b * b, 0.5), 1.5)
            a, b = _repeated(a, surface.period_a), _repeated(b, surface.period_b)
            column = _mirrored(surface.texture_a + surface.zoom_a * a, texture.shape[1])
            row = _mirrored(surface.texture_b + surface.zoom_b * b, texture.shape[0])
            i, j = int(row), int(column)
            for channel in range(3):
                upper = texture[i, j, channel] * (j + 1 - column) + texture[i, j + 1, channel] * (column - j)
                lower = texture[i + 1, j, channel] * (j + 1 - column) + texture[i + 1, j + 1, channel] * (column - j)
                value = (upper + (row - i) * (lower - upper)) / 255
                if surface.hardness:
                    value = min(max(0.5 + surface.hardness * (value - middle), 0.1), 0.85)
                value = surface.contrast * value + (1 - surface.contrast) * paint[channel] * shade
                view[y, x, channel] += cover * (value - view[y, x, channel])
            if cover >= 0.5:
                nearest[y, x] = disparity
                if not right:
                    truth[y, x] = disparity + surface.truth_offset


class Painter:
    """Draws over a pair of (height, width, 3) views and the left one's truth."""

    def __init__(self, views: Floats, truth: Floats, textures: Sequence[Texture], random: np.random.Generator) -> None:
        self.views, self.truth, self.textures, self.random = views, truth, textures, random
        self.nearest = np.full((2, *truth.shape), -np.inf, np.float32)

    def _chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def _log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def _surface(self, radii: tuple[float, float], level: float, across: float, down: float) -> Surface:
        random, chance, zoom = self.random, self._chance, self._log_uniform(0.3, 1.2)
        y, x = random.uniform(0, self.truth.shape)
        paint = np.minimum(random.uniform(0.05, 0.9) * np.exp(random.normal(0, 0.2, 3)), 1)
        periods = self._log_uniform(12, 80) * np.array([1, random.uniform(0.7, 1.4) * chance(0.7)]) * chance(0.12)
        hardness = self._log_uniform(4, 30) * chance(0.6 if periods[0] else 0.06)
        fields = (
            *(x, y, *radii, random.normal(0, 0.1) if chance(0.5) else random.uniform(0, 2 * np.pi), 8, 0, 0),
            *(level, *np.clip((across, down), -_STEEPEST, _STEEPEST), 0),
            *(*random.uniform(0, 500, 2), zoom, zoom * self._log_uniform(0.6, 1.5)),
            self._log_uniform(0.01, 0.5) if chance(0.35) else 1,
            *(*paint, *random.normal(0, 0.002, 2), *periods, hardness, 0),
        )
        return Surface._make(fields)

    def _paint(self, surface: Surface) -> None:
        texture = self.textures[int(self.random.integers(len(self.textures)))]
        for side in (0, 1):
            _draw(Surface(*map(float, surface)), texture, bool(side), self.views[side], self.nearest[side], self.truth)

    def room(self, far: float, span: float) -> None:
        """A wall, and often a floor and a side wall. Some walls are steep, and some have a blank opening."""
        random, endless = self.random, (_ENDLESS, _ENDLESS)
        steep = random.uniform(-_STEEPEST, _STEEPEST, 2) * random.permutation([1, random.random() ** 2])
        slopes = steep if self._chance(0.3) else random.normal(0, 0.03, 2)
        wall = self._surface(endless, far + span * random.uniform(0, 0.3), *slopes)
        self._paint(wall)
        if self._chance(0.3):
            self._opening(wall)
        if self._chance(0.55):
            self._paint(self._surface(endless, far + span * 0.2, random.normal(0, 0.03), random.uniform(0.05, 0.5)))
        if self._chance(0.4):
            self._paint(self._surface(endless, far + span * 0.2, random.normal(0, 0.17), random.normal(0, 0.03)))

    def _opening(self, wall: Surface) -> None:
        """Blown out, black or of one colour. No view tells whether it is paint on the wall, or a hole in it."""
        random = self.random
        patch = self._surface((self._log_uniform(20, 90), self._log_uniform(20, 70)), 0, wall.across, wall.down)
        level = wall.level + wall.across * (patch.x - wall.x) + wall.down * (patch.y - wall.y) + 1e-3
        paint = [(3, 3, 3), (-1, -1, -1), (patch.red, patch.green, patch.blue)][random.choice(3, p=[0.5, 0.25, 0.25])]
        blank = dict(zip(("red", "green", "blue"), paint, strict=True), contrast=0, shade_a=0, shade_b=0)
        self._paint(patch._replace(level=level, truth_offset=-random.uniform(3, 8) * self._chance(0.7), **blank))

    def thing(self, level: float) -> None:
        random, chance = self.random, self._chance
        slopes = random.normal(0, (0.07, 0.1)) * chance(0.8)
        if chance(0.3):
            radii = self._log_uniform(0.8, 5), self._log_uniform(30, 250)
            self._paint(self._surface(radii, level, *slopes / 2))
            return
        surface = self._surface((self._log_uniform(7, 90), self._log_uniform(7, 90)), level, *slopes)
        outline = {
            "power": 8 if chance(0.55) else random.uniform(1.2, 3),
            "waviness": random.uniform(0, 0.25) * chance(0.35),
            "bar_period": self._log_uniform(10, 50) * chance(0.07),
            "bend": random.normal(0, 6e-4) * chance(0.3),
        }
        self._paint(surface._replace(**outline))
