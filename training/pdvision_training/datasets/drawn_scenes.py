"""Made-up stereo scenes with exact disparity: slanted planes, thin rods, fences, tiles and blank walls."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.solvers.jit import allocating, inlined

Texture = NDArray[np.uint8]  # (height, width, 3)
_STEEPEST = 0.55  # Of a disparity's slope.
_ENDLESS = 1e4  # The radius of a wall.
_RECTANGLE = 8  # Outlines of a power above half of this are drawn as rectangles.


class Surface(NamedTuple):
    """A patch of surface, whose look is a texture over a shaded paint. Lengths are the left view's pixels.

    (u, v) is the place from its middle, and (a, b) the same along its own, turned axes.
    """

    x: float
    y: float
    # The outline: a superellipse, perhaps wavy, perhaps cut into the bars of a fence.
    radius_a: float
    radius_b: float
    angle: float
    power: float
    waviness: float
    bar_period: float
    # The disparity is level + across * u + down * v + bend * v ** 2.
    level: float
    across: float
    down: float
    bend: float
    # The texture: where it starts, its scale, and its share of the look.
    texture_a: float
    texture_b: float
    zoom_a: float
    zoom_b: float
    contrast: float
    # The paint, and its shading's slopes.
    red: float
    green: float
    blue: float
    shade_a: float
    shade_b: float
    # The texture may repeat, as tiles do, and be hardened towards two tones, as print is.
    period_a: float
    period_b: float
    hardness: float
    truth_offset: float  # A hole's truth lies behind the wall in which it is painted.


@inlined
def _mirrored(at: float, size: int) -> float:
    """Fold a coordinate into a texture of this size, short of its last pixel."""
    at = abs(at)
    at -= 2 * (size - 1) * int(at / (2 * (size - 1)))
    return min(at, 2 * (size - 1) - at, size - 1.001)


@inlined
def _repeated(at: float, period: float) -> float:
    return abs(at - period * np.floor(at / period + 0.5)) if period else at


@inlined
def _cover(surface: Any, a: float, b: float) -> float:
    """Return the share of the pixel at (a, b) that the surface hides."""
    p, q = abs(a / surface.radius_a), abs(b / surface.radius_b)
    thinnest = min(surface.radius_a, surface.radius_b)
    if max(p, q) > 1.4 + 1 / thinnest:
        return 0.0
    reach = (
        max(p, q) if surface.power > _RECTANGLE / 2 else (p**surface.power + q**surface.power) ** (1 / surface.power)
    )
    if surface.waviness:
        turn = np.arctan2(b / surface.radius_b, a / surface.radius_a)
        reach /= 1 + surface.waviness * (np.sin(3 * turn + surface.texture_a) + np.sin(7 * turn) / 2)
    cover = min(max((1 - reach) * thinnest + 0.5, 0.0), 1.0)
    if surface.bar_period:
        phase = a / surface.bar_period
        cover *= min(max(surface.bar_period * (0.2 - abs(phase - np.floor(phase) - 0.5)) + 0.5, 0.0), 1.0)
    return cover


@inlined
def _interpolated(texture: Any, row: float, column: float, channel: int) -> float:
    i, j = int(row), int(column)
    upper = texture[i, j, channel] * (j + 1 - column) + texture[i, j + 1, channel] * (column - j)
    lower = texture[i + 1, j, channel] * (j + 1 - column) + texture[i + 1, j + 1, channel] * (column - j)
    return (upper + (row - i) * (lower - upper)) / 255


@allocating
def _draw(surface: Any, texture: Any, right: bool, view: Any, nearest: Any, truth: Any) -> None:
    """Draw a surface into one view wherever it is the nearest so far, and into `truth` if the view is the left one."""
    cos, sin = np.cos(surface.angle), np.sin(surface.angle)
    paint = (surface.red, surface.green, surface.blue)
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
            for channel in range(3):
                value = _interpolated(texture, row, column, channel)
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
        self.views = views
        self.truth = truth
        self.textures = textures
        self.random = random
        self.nearest = np.full((2, *truth.shape), -np.inf, np.float32)

    def _chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def _log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def _sometimes(self, value: Any, share: float) -> Any:
        """Return the value with this chance, and otherwise zero."""
        return value if self._chance(share) else 0 * value

    def _surface(self, radii: tuple[float, float], level: float, across: float, down: float) -> Surface:
        """Make a rectangle with this disparity, at a random place and with a random look."""
        random = self.random
        zoom = self._log_uniform(0.3, 1.2)
        y, x = random.uniform(0, self.truth.shape)
        red, green, blue = np.minimum(random.uniform(0.05, 0.9) * np.exp(random.normal(0, 0.2, 3)), 1)
        periods = self._log_uniform(12, 80) * np.array([1, self._sometimes(random.uniform(0.7, 1.4), 0.7)])
        period_a, period_b = self._sometimes(periods, 0.12)
        hardness = self._sometimes(self._log_uniform(4, 30), 0.6 if period_a else 0.06)
        return Surface(
            x=x,
            y=y,
            radius_a=radii[0],
            radius_b=radii[1],
            angle=random.normal(0, 0.1) if self._chance(0.5) else random.uniform(0, 2 * np.pi),
            power=_RECTANGLE,
            waviness=0,
            bar_period=0,
            level=level,
            across=np.clip(across, -_STEEPEST, _STEEPEST),
            down=np.clip(down, -_STEEPEST, _STEEPEST),
            bend=0,
            texture_a=random.uniform(0, 500),
            texture_b=random.uniform(0, 500),
            zoom_a=zoom,
            zoom_b=zoom * self._log_uniform(0.6, 1.5),
            contrast=self._log_uniform(0.01, 0.5) if self._chance(0.35) else 1,
            red=red,
            green=green,
            blue=blue,
            shade_a=random.normal(0, 0.002),
            shade_b=random.normal(0, 0.002),
            period_a=period_a,
            period_b=period_b,
            hardness=hardness,
            truth_offset=0,
        )

    def _paint(self, surface: Surface) -> None:
        texture = self.textures[int(self.random.integers(len(self.textures)))]
        in_floats = Surface(*map(float, surface))  # Other types would each compile the kernel again.
        for side in (0, 1):
            _draw(in_floats, texture, side == 1, self.views[side], self.nearest[side], self.truth)

    def room(self, far: float, span: float) -> None:
        """Draw a wall, and often a floor and a side wall. Some walls are steep, and some have a blank opening."""
        random = self.random
        endless = _ENDLESS, _ENDLESS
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
        """Draw a patch that is blown out, black or of one colour. No view tells whether it is paint or a hole."""
        random = self.random
        patch = self._surface((self._log_uniform(20, 90), self._log_uniform(20, 70)), 0, wall.across, wall.down)
        level = wall.level + wall.across * (patch.x - wall.x) + wall.down * (patch.y - wall.y) + 1e-3
        white, black, own = (3, 3, 3), (-1, -1, -1), (patch.red, patch.green, patch.blue)
        red, green, blue = (white, black, own)[random.choice(3, p=[0.5, 0.25, 0.25])]
        blank = patch._replace(red=red, green=green, blue=blue, contrast=0, shade_a=0, shade_b=0)
        self._paint(blank._replace(level=level, truth_offset=self._sometimes(-random.uniform(3, 8), 0.7)))

    def thing(self, level: float) -> None:
        """Draw a rod, a board, a blob or a fence at about this disparity."""
        random = self.random
        slopes = self._sometimes(random.normal(0, (0.07, 0.1)), 0.8)
        if self._chance(0.3):
            radii = self._log_uniform(0.8, 5), self._log_uniform(30, 250)
            self._paint(self._surface(radii, level, *slopes / 2))
            return
        surface = self._surface((self._log_uniform(7, 90), self._log_uniform(7, 90)), level, *slopes)
        shaped = surface._replace(
            power=_RECTANGLE if self._chance(0.55) else random.uniform(1.2, 3),
            waviness=self._sometimes(random.uniform(0, 0.25), 0.35),
            bar_period=self._sometimes(self._log_uniform(10, 50), 0.07),
            bend=self._sometimes(random.normal(0, 6e-4), 0.3),
        )
        self._paint(shaped)
