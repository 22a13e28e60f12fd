"""Stereo pairs for training: real scenes tilted and moved in depth, drawn ones, and each exposed as a camera would."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.formats import image_files
from pdvision.units import as_channels
from pdvision_training.datasets.drawn_scenes import Painter, Texture
from pdvision_training.datasets.folder import read_raster
from pdvision_training.datasets.scenes import Crop, Scene, known_pixel, mirrored
from pdvision_training.errors import TrainingError

_USUAL_MEAN, _USUAL_STD = 0.45, 0.24  # Of a whole photo, which a crop is only a part of.
_PIXELS_A_THING = 3500  # In the fullest drawn scenes.


def _texture(view: Floats) -> Texture:
    return np.ascontiguousarray(255 * np.moveaxis(view, 0, -1).clip(0, 1), np.uint8)


def read_textures(folder: Path) -> list[Texture]:
    """Read the photos with which drawn scenes are papered."""
    photos = (as_channels(np.atleast_3d(read_raster(path).values), 3) for path in image_files(folder, recursive=True))
    textures = [_texture(photo) for photo in photos if photo is not None and min(photo.shape[1:]) > 1]
    if textures:
        return textures
    raise TrainingError(f"{folder} is no folder with grey or RGB photos in it. Correct data.textures.")


def _sampled(image: Floats, matrix: list[list[float]], space: tuple[int, int], cubic: bool = True) -> Floats:
    """Warp an image by an affine map from the result's pixels to its own. Without `cubic`, outside is NaN."""
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if cubic else cv2.INTER_NEAREST)
    border = cv2.BORDER_REFLECT if cubic else cv2.BORDER_CONSTANT
    return cv2.warpAffine(image, np.array(matrix, float), space[::-1], None, flags, border, (np.nan,))  # type: ignore[return-value]


class _Camera(NamedTuple):
    """What both views of a pair share. `inequality` is how much their exposures differ, and a quality of 0 no JPEG."""

    inequality: float
    log_gamma: float
    blur: float
    noise: float
    gain: float
    jpeg_quality: int


def _random_camera(random: np.random.Generator) -> _Camera:
    inequality = 0.2 if random.random() < 0.2 else 0.02
    log_gamma = random.normal(0, 0.2)
    blur = random.uniform(0.3, 0.8)
    is_blurred = random.random() < 0.35
    noise = np.exp(random.uniform(-7.5, -4.2))
    gain = random.uniform(1.3, 2.5) if random.random() < 0.08 else 1
    jpeg_quality = int(random.integers(60, 98)) if random.random() < 0.1 else 0
    return _Camera(inequality, log_gamma, blur if is_blurred else 0, noise, gain, jpeg_quality)


def _shot(view: Floats, camera: _Camera, random: np.random.Generator) -> Floats:
    """Photograph a (height, width, channels) view in 8 bits, and return it as (channels, height, width) in [0, 1]."""
    height, width, _ = view.shape
    light = cv2.resize(random.standard_normal((2, 3), np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    brightness = 255 * camera.gain * np.exp(camera.inequality * (random.normal() + 0.4 * light[..., None]))
    gamma = np.float32(np.exp(camera.log_gamma + camera.inequality * random.normal()))
    shot = view.clip(1e-4, 3) ** gamma * brightness
    if camera.blur:
        shot = np.atleast_3d(cv2.GaussianBlur(shot, (5, 5), camera.blur * np.exp(random.normal(0, 0.1))))
    # Uniform noise is quicker to draw than Gaussian. What is crushed to black gets none.
    grain = np.float32(255 * camera.noise * 12**0.5) * (random.random(shot.shape, np.float32) - 0.5) * (view > 0)
    shot = (shot + grain + 0.5).clip(0, 255).astype(np.uint8)
    if camera.jpeg_quality:
        _, jpeg = cv2.imencode(".jpg", shot, [cv2.IMWRITE_JPEG_QUALITY, camera.jpeg_quality])
        shot = np.atleast_3d(cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED))  # type: ignore[arg-type]
    return np.moveaxis(shot, -1, 0).astype(np.float32, order="C") / 255


def _exposed(views: Floats, random: np.random.Generator) -> Floats:
    """Photograph (2, height, width, 3) views in [0, 1], and return them standardised as (2, 3, height, width)."""
    is_grey = random.random() < 0.15 or np.array_equal(views[0, ::8, ::8, 0], views[0, ::8, ::8, 1])
    views = views @ np.full((3, 1), 1 / 3, np.float32) if is_grey else views[..., random.permutation(3)]
    camera = _random_camera(random)
    shots = [_shot(view, camera, random) for view in views]
    pair = np.stack(shots)
    sample = pair[..., ::4, ::4]
    pair -= (sample.mean((2, 3), keepdims=True) + _USUAL_MEAN) / 2
    pair *= np.exp(random.normal(0, 0.25)) / np.sqrt(_USUAL_STD * (sample.std() + 0.01))
    return pair.repeat(3 // pair.shape[1], 1)


class VariedPairs:
    """Real and drawn pairs. `scenes` are in [0, 1]; without `textures`, drawn scenes take theirs from them."""

    def __init__(self, scenes: Sequence[Scene], textures: Sequence[Texture], drawn_share: float) -> None:
        self.scenes = [(*(np.moveaxis(view, 0, -1).copy() for view in scene[:2]), scene.truth) for scene in scenes]
        self.textures = textures or [_texture(scene.left) for scene in scenes]
        self.drawn_share = drawn_share

    def _real(self, random: np.random.Generator, space: tuple[int, int], labels: int) -> tuple[Floats, Floats]:
        """Crop around a known pixel, at some scale. Stretching and shearing the right view tilts the scene."""
        left, right, truth = self.scenes[random.integers(len(self.scenes))]
        middle = known_pixel(truth, random)
        plain = random.random() < 0.4
        largest_step = max(np.divide(truth.shape, space).min(), 1)
        step = 1 if plain else min(np.exp(random.uniform(-0.45, 0.7)), largest_step)
        extent = step * np.array(space)
        top, start = np.clip(middle - extent // 2, 0, np.maximum(truth.shape - extent, 0)).astype(int)
        window = [[step, 0, start], [0, step, top]]
        disparity = _sampled(truth, window, space, cubic=False) / np.float32(step)

        stretch, shear = (1, 0) if plain or random.random() < 0.5 else random.normal((1, 0), (0.05, 0.1))
        y, x = np.ogrid[: space[0], : space[1]]
        disparity = x - (x - disparity - shear * y) / stretch
        # The right view is then shifted so that most true labels fall into the range.
        known = disparity[::2, ::2][np.isfinite(disparity[::2, ::2])]
        low, high = np.percentile(known, [1, 99]) if known.size else (0, 0)
        shift = np.rint(1 - low + random.random() ** 2 * (labels - 3 - high + low))
        rise, roll = (0, 0) if plain else random.normal(0, (0.25, 0.25 / space[1]))
        matrix = [[step * stretch, step * shear, start + step * stretch * shift], [roll, step, top + rise]]
        views = np.stack([_sampled(left, window, space), _sampled(right, matrix, space)])
        return views, (disparity + shift).astype(np.float32)

    def _drawn_scene(self, random: np.random.Generator, space: tuple[int, int], nearest: int) -> tuple[Floats, Floats]:
        """Draw a room with things in it, at disparities up to `nearest`."""
        views = np.zeros((2, *space, 3), np.float32)
        truth = np.full(space, np.nan, np.float32)
        painter = Painter(views, truth, self.textures, random)
        span = nearest * random.uniform(0.15, 1)
        far = 1 + random.random() ** 2 * (nearest - span)
        painter.room(far, span)
        count = random.integers(2 + truth.size // _PIXELS_A_THING)
        for level in np.sort(far + span * random.uniform(0.1, 1, count)):
            painter.thing(level)
        return views, truth

    def _add_things(self, views: Floats, truth: Floats, random: np.random.Generator, nearest: int) -> None:
        """Sometimes draw a few things in front of a real scene, if the range leaves room for them."""
        behind = np.nanmax(truth, initial=0)
        if behind < nearest - 8 and random.random() < 0.3:
            painter = Painter(views, truth, self.textures, random)
            count = random.integers(1, 4)
            for level in np.sort(behind + 3 + (nearest - behind - 3) * random.random(count) ** 2):
                painter.thing(level)

    def pair(self, random: np.random.Generator, space: tuple[int, int], labels: int) -> Scene:
        """Return a standardised pair of this size, whose known disparities are below `labels`."""
        nearest = labels - 3
        if random.random() < self.drawn_share:
            views, truth = self._drawn_scene(random, space, nearest)
        else:
            views, truth = self._real(random, space, labels)
            self._add_things(views, truth, random, nearest)
        truth[(truth < 0) | (truth > labels - 1)] = np.nan
        if random.random() < 0.1:
            views, truth = views[:, ::-1], truth[::-1].copy()
        left, right = _exposed(views, random)
        return Scene(left, right, truth)

    def crop(self, random: np.random.Generator, height: int, width: int, labels: int) -> Crop:
        """Return a pair as the matcher's loss takes it."""
        left, right, truth = self.pair(random, (height, width + labels - 1), labels)
        inside = np.ones(right.shape[1:], np.float32)
        if random.random() < 0.15:
            inside[:, : random.integers(labels)] = 0
        crop = Crop(left[..., labels - 1 :], right, inside, truth[:, labels - 1 :])
        return mirrored(crop, labels) if random.random() < 0.3 else crop
