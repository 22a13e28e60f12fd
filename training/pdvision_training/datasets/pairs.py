"""A user's own noisy images and stacks: alone, or each with a twin of its name in `clean/` or `second/`."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pdvision
from pdvision.arrays import BLOCK_SIDE, Floats
from pdvision.runtime.store import ModelStore
from pdvision.solvers.denoising.estimator import estimated_noise
from pdvision.solvers.noise import MaskedImage, estimate_sigma
from pdvision_training.datasets.examples import (
    CropDataset,
    Example,
    normalised_by_itself,
    random_crop,
    random_turn,
    scalar,
    turned,
)
from pdvision_training.datasets.folder import files_in, split_files, twins
from pdvision_training.datasets.holding_out import held_out, spread
from pdvision_training.datasets.neighbours import Neighbours, Pair, fixed_stripes
from pdvision_training.datasets.recordings import Recording, is_one_frame, read_numbered_frames, read_recordings
from pdvision_training.errors import TrainingError
from pdvision_training.recipe import Recipe

_LEAST_SIGMA = 1e-3
_LEVEL_JITTER = 0.1  # The service's estimate of the level is about so uncertain.
_TWIN_FOLDERS = {"clean": "clean", "second-shot": "second"}
_MOST_VALUES_OF_A_FILE = 2**24  # Of a longer stack, so many are taken in evenly spread frames.
_LEAST_FRAMES_OF_A_FILE = 8


def shipped_result(frame: Floats) -> Floats:
    """Return what `denoise` makes of one (height, width, channels) frame by default."""
    return pdvision.denoise(frame, device="cpu").image


def _chosen_frames(recordings: list[Recording]) -> list[tuple[int, int]]:
    """Return which frames of a file to take, as the recording's number and the frame's."""
    frames = [(index, number) for index, recording in enumerate(recordings) for number in range(len(recording))]
    return spread(frames, max(_MOST_VALUES_OF_A_FILE // math.prod(recordings[0].shape), _LEAST_FRAMES_OF_A_FILE))


def _with_holes(pair: Pair, recording: Recording, number: int) -> Pair:
    missing = recording.missing(number)
    return pair if missing is None else pair._replace(target=np.where(missing[..., None], np.nan, pair.target))


def _cropped(pair: Example, size: int, random: np.random.Generator) -> Example:
    """Crop the image and its target at the same place."""
    place = random.integers(2**32)
    image, target = (random_crop(values, size, np.random.default_rng(place)) for values in (pair.image, pair.target))
    return pair._replace(image=image, target=target)


class PairDataset(CropDataset):
    """Real noisy images, each with its target. If `has_targets` is false, the target is the image itself."""

    def __init__(self, recipe: Recipe, data: Path) -> None:
        self.recipe = recipe
        self.remarks: list[str] = []
        self.has_targets = True
        self._store = ModelStore()
        self._striped_recordings = 0
        noisy = data / "noisy" if recipe.data.supervision in _TWIN_FOLDERS or (data / "noisy").is_dir() else data
        paths = files_in(noisy)
        if recipe.data.supervision in _TWIN_FOLDERS:
            twin = twins(noisy, data / _TWIN_FOLDERS[recipe.data.supervision])
            groups = [self._twin_examples(path, twin[path]) for path in self._in_order(paths, noisy)]
        else:
            groups = self._examples_without_twins(paths, noisy)
        self.training, self.validation = held_out([group for group in groups if group], recipe.data.validation)
        if not self.validation:
            raise TrainingError(f"The images that are held out of {noisy} have no known pixels.")
        self.images = len(self.training)

    def _in_order(self, paths: list[Path], folder: Path) -> list[Path]:
        """Return the files that are not set aside, with those for validation first."""
        files = split_files(paths, folder, self.recipe.data)
        return list(dict.fromkeys(files.validation + files.training))

    def _as_the_network_sees(self, recordings: list[Recording]) -> list[Recording]:
        """Return the recordings whole for a colour network, and channel by channel for a grey one."""
        first = recordings[0]
        if self.recipe.network.colours == 1:
            return [grey for recording in recordings for grey in recording.by_channel()]
        if first.shape[2] != self.recipe.network.colours:
            raise TrainingError(f"{first.path} is not RGB, and the network is. Use --start-from denoise-blind-grey.")
        return recordings

    def _level(self, noisy: Floats) -> float:
        """Estimate the noise level as the service will, which knows no more of it."""
        planes: list[MaskedImage] = [(noisy, None)]
        if self.recipe.data.blind and min(noisy.shape[:2]) >= BLOCK_SIDE:
            return estimated_noise(planes, self._store.find_features("noise-level", "noise-level").run).level
        return estimate_sigma(planes)

    def _example(self, pair: Pair, frame_level: float) -> Example:
        """Stretch a pair to [0, 1], so that faint and bright images count alike."""
        low = pair.image.min()
        span = np.ptp(pair.image) or np.float32(1)
        image, target = (np.moveaxis((values - low) / span, -1, 0) for values in (pair.image, pair.target))
        level = max(pair.noise_share * frame_level / float(span), _LEAST_SIGMA)
        return normalised_by_itself(image, scalar(level, image), target)

    def _twin_examples(self, path: Path, twin_path: Path) -> list[Example]:
        """Pair each frame with its twin's. A twin of one frame, such as the mean of a stack, serves them all."""
        own, others = (read_recordings(each, self.recipe.data.axes) for each in (path, twin_path))
        own, others = self._as_the_network_sees(own), self._as_the_network_sees(others)
        if len(own) != len(others) or own[0].shape != others[0].shape or len(others[0]) not in (1, len(own[0])):
            raise TrainingError(f"{twin_path} and {path} differ in their size, channels or frames.")
        examples = []
        for index, number in _chosen_frames(own):
            twin_number = number % len(others[index])
            pair = Pair(own[index].frame(number), others[index].frame(twin_number))
            pair = _with_holes(_with_holes(pair, own[index], number), others[index], twin_number)
            examples.append(self._example(pair, self._level(pair.image)))
        return examples

    def _files_without_twins(self, paths: list[Path], folder: Path) -> Iterator[list[Recording]]:
        """Yield each file's recordings. Where `axes` makes frames of single pictures, each folder is one file."""
        axes = self.recipe.data.axes
        if is_one_frame(paths[0], axes):
            for parent in sorted({path.parent for path in paths}):
                yield self._as_the_network_sees(read_numbered_frames([path for path in paths if path.parent == parent]))
        else:
            for path in self._in_order(paths, folder):
                yield self._as_the_network_sees(read_recordings(path, axes))

    def _neighbour_examples(self, recordings: list[Recording]) -> list[list[Example]]:
        """Return the examples of each chosen frame of a file. A frame without second shots has none."""
        examples: list[list[Example]] = []
        for index, frames in itertools.groupby(_chosen_frames(recordings), key=lambda frame: frame[0]):
            recording = recordings[index]
            if len(recording) == 1:
                examples.append([])
                continue
            stripes = fixed_stripes(recording) * self.recipe.data.remove_fixed_stripes
            self._striped_recordings += bool(stripes.any())
            neighbours = Neighbours(recording, stripes, shipped_result)
            for _, number in frames:
                level = self._level(recording.frame(number))
                pairs = (_with_holes(pair, recording, number) for pair in neighbours.pairs(number))
                examples.append([self._example(pair, level) for pair in pairs])
        return examples

    def _single_examples(self, recordings: list[Recording]) -> list[Example]:
        examples = []
        for index, number in _chosen_frames(recordings):
            frame = recordings[index].frame(number)
            pair = _with_holes(Pair(frame, frame), recordings[index], number)
            examples.append(self._example(pair, self._level(frame)))
        return examples

    def _examples_without_twins(self, paths: list[Path], folder: Path) -> list[list[Example]]:
        """Return each file's examples: with neighbours as targets if most frames have such, and otherwise alone."""
        by_file = [self._neighbour_examples(recordings) for recordings in self._files_without_twins(paths, folder)]
        frames = list(itertools.chain(*by_file))
        paired = sum(map(bool, frames))
        if 2 * paired >= len(frames):
            self.remarks.append(f"Neighbouring frames serve as second shots, for {paired} of {len(frames)} frames.")
            if self._striped_recordings:
                self.remarks.append(
                    "The frames share fixed stripes, which the model will learn to remove. If those belong to the "
                    "scene, set data.remove_fixed_stripes = false."
                )
            return [list(itertools.chain(*file)) for file in by_file]
        self.has_targets = False
        if paired:
            self.remarks.append(
                f"Only {paired} of {len(frames)} frames have neighbours that can serve as second shots."
            )
        self.remarks.append("Each image is learned from alone. If they are frames of a time-lapse, add --axes TYX.")
        return [self._single_examples(recordings) for recordings in self._files_without_twins(paths, folder)]

    def draw(self, random: np.random.Generator, size: int) -> Example:
        image, sigma, mean, std, target = _cropped(self.training[random.integers(self.images)], size, random)
        # Mirrored but never transposed: a sensor's rows and columns differ.
        mirrored, _ = random_turn(random, 2)
        sigma = sigma * np.float32(math.exp(random.normal(0, _LEVEL_JITTER)))
        if self.recipe.data.supervision == "second-shot" and random.random() < 0.5 and np.isfinite(target).all():
            image, target = target, image
        return Example(turned(image, mirrored, [0, 1]), sigma, mean, std, turned(target, mirrored, [0, 1]))
