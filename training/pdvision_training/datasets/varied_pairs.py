"""Stereo pairs for training: real scenes tilted and moved in depth, drawn ones, and each exposed as a camera would."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.formats import image_files
from pdvision.units import as_channels
from pdvision_training.datasets.drawn_scenes import Painter, Texture
from pdvision_training.datasets.folder import read_raster
from pdvision_training.datasets.scenes import Crop, Scene
from pdvision_training.errors import TrainingError

_USUAL_MEAN, _USUAL_STD = 0.45, 0.24  # Of a whole photo, which a crop is only a part of.


def _texture(view: Floats) -> Texture:
    return np.ascontiguousarray(255 * np.moveaxis(view, 0, -1).clip(0, 1), np.uint8)


def read_textures(folder: Path) -> list[Texture]:
    photos = (as_channels(np.atleast_3d(read_raster(path).values), 3) for path in image_files(folder, recursive=True))
    if textures := [_texture(photo) for photo in photos if photo is not None and min(photo.shape[1:]) > 1]:
        return textures
    raise TrainingError(f"{folder} is no folder with grey or RGB photos in it. Correct data.textures.")


def _sampled(image: Floats, matrix: list[list[float]], space: tuple[int, int], cubic: bool = True) -> Floats:
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if cubic else cv2.INTER_NEAREST)
    border = cv2.BORDER_REFLECT if cubic else cv2.BORDER_CONSTANT
    return cv2.warpAffine(image, np.array(matrix, float), space[::-1], None, flags, border, (np.nan,))  # type: ignore[return-value]


def _exposed(views: Floats, random: np.random.Generator) -> Floats:
    """From (2, height, width, 3) in [0, 1] to standardised (2, 3, height, width)."""
    space, grey = (
        views.shape[1:3],
        random.random() < 0.15 or np.array_equal(views[0, ::8, ::8, 0], views[0, ::8, ::8, 1]),
    )
    views = views @ np.full((3, 1), 1 / 3, np.float32) if grey else views[..., random.permutation(3)]
    unequal, gamma = (0.2 if random.random() < 0.2 else 0.02), random.normal(0, 0.2)
    blur, noise = random.uniform(0.3, 0.8) * (random.random() < 0.35), np.exp(random.uniform(-7.5, -4.2))
    gain = random.uniform(1.3, 2.5) if random.random() < 0.08 else 1
    quality = int(random.integers(60, 98)) if random.random() < 0.1 else 0
    shots = []
    for view in views:
        light = cv2.resize(random.standard_normal((2, 3), np.float32), space[::-1], interpolation=cv2.INTER_CUBIC)
        brightness = 255 * gain * np.exp(unequal * (random.normal() + 0.4 * light[..., None]))
        shot = view.clip(1e-4, 3) ** np.float32(np.exp(gamma + unequal * random.normal())) * brightness
        if blur:
            shot = np.atleast_3d(cv2.GaussianBlur(shot, (5, 5), blur * np.exp(random.normal(0, 0.1))))
        grain = np.float32(255 * noise * 12**0.5) * (random.random(shot.shape, np.float32) - 0.5) * (view > 0)
        shot = (shot + grain + 0.5).clip(0, 255).astype(np.uint8)
        if quality:
            shot = np.atleast_3d(cv2.imdecode(cv2.imencode(".jpg", shot, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], -1))  # type: ignore[arg-type]
        shots.append(np.moveaxis(shot, -1, 0).astype(np.float32, order="C") / 255)
    pair = np.stack(shots)
    sample = pair[..., ::4, ::4]
    pair -= (sample.mean((2, 3), keepdims=True) + _USUAL_MEAN) / 2
    pair *= np.exp(random.normal(0, 0.25)) / np.sqrt(_USUAL_STD * (sample.std() + 0.01))
    return pair.repeat(3 // pair.shape[1], 1)


class VariedPairs:
    """`scenes` are in [0, 1]. Without `textures`, drawn scenes take theirs from the real ones."""

    def __init__(self, scenes: Sequence[Scene], textures: Sequence[Texture], drawn_share: float) -> None:
        self.scenes = [(*(np.moveaxis(view, 0, -1).copy() for view in scene[:2]), scene.truth) for scene in scenes]
        self.textures, self.drawn_share = textures or [_texture(scene.left) for scene in scenes], drawn_share

    def _real(self, random: np.random.Generator, space: tuple[int, int], labels: int) -> tuple[Floats, Floats]:
        """Around a known pixel, at some scale. Stretching and shearing the right view tilts the scene."""
        left, right, truth = self.scenes[random.integers(len(self.scenes))]
        places, plain = random.integers(0, truth.shape, (200, 2)), random.random() < 0.4
        middle, room = places[np.isfinite(truth[*places.T]).argmax()], np.divide(truth.shape, space).min()
        step = 1 if plain else min(np.exp(random.uniform(-0.45, 0.7)), max(room, 1))
        extent = step * np.array(space)
        top, start = np.clip(middle - extent // 2, 0, np.maximum(truth.shape - extent, 0)).astype(int)
        window = [[step, 0, start], [0, step, top]]
        disparity = _sampled(truth, window, space, cubic=False) / np.float32(step)

        stretch, shear = (1, 0) if plain or random.random() < 0.5 else random.normal((1, 0), (0.05, 0.1))
        y, x = np.ogrid[: space[0], : space[1]]
        disparity = x - (x - disparity - shear * y) / stretch
        known = disparity[::2, ::2][np.isfinite(disparity[::2, ::2])]
        low, high = np.percentile(known, [1, 99]) if known.size else (0, 0)
        shift = np.rint(1 - low + random.random() ** 2 * (labels - 3 - high + low))
        rise, roll = (0, 0) if plain else random.normal(0, (0.25, 0.25 / space[1]))
        matrix = [[step * stretch, step * shear, start + step * stretch * shift], [roll, step, top + rise]]
        views = np.stack([_sampled(left, window, space), _sampled(right, matrix, space)])
        return views, (disparity + shift).astype(np.float32)

    def pair(self, random: np.random.Generator, space: tuple[int, int], labels: int) -> Scene:
        top = labels - 3
        if random.random() < self.drawn_share:
            views, truth = np.zeros((2, *space, 3), np.float32), np.full(space, np.nan, np.float32)
            painter, span = Painter(views, truth, self.textures, random), top * random.uniform(0.15, 1)
            far = 1 + random.random() ** 2 * (top - span)
            painter.room(far, span)
            levels = far + span * random.uniform(0.1, 1, random.integers(2 + truth.size // 3500))
        else:
            views, truth = self._real(random, space, labels)
            painter, behind = Painter(views, truth, self.textures, random), np.nanmax(truth, initial=0)
            count = random.integers(1, 4) if behind < top - 8 and random.random() < 0.3 else 0
            levels = behind + 3 + (top - behind - 3) * random.random(count) ** 2
        for level in np.sort(levels):
            painter.thing(level)
        truth[(truth < 0) | (truth > labels - 1)] = np.nan
        if random.random() < 0.1:
            views, truth = views[:, ::-1], truth[::-1].copy()
        left, right = _exposed(views, random)
        return Scene(left, right, truth)

    def crop(self, random: np.random.Generator, height: int, width: int, labels: int) -> Crop:
        left, right, truth = self.pair(random, (height, width + labels - 1), labels)
        inside = np.ones(right.shape[1:], np.float32)
        if random.random() < 0.15:
            inside[:, : random.integers(labels)] = 0
        left, truth = left[..., labels - 1 :], truth[:, labels - 1 :]
        if random.random() < 0.3:  # Mirrored, it is the problem of a right view.
            return Crop(*(part[..., ::-1].copy() for part in (left, right, inside, labels - 1 - truth)))
        return Crop(left, right, inside, truth)
