"""Finds the noise of some frames with the model `noise-level`, and chooses their denoiser."""

from typing import NamedTuple

import numpy as np

from pdvision.arrays import BLOCK_SIDE
from pdvision.runtime.model import Model
from pdvision.solvers.denoising.estimator import Noise, estimated_noise
from pdvision.solvers.noise import estimate_sigma
from pdvision.tasks.denoise.frames import FrameReader
from pdvision.tasks.denoise.request import Request

# Chosen on validation photos, and in doubt so as to leave a clean picture alone.
_SURELY_NOISY, _SURELY_CLEAN = 0.3, 0.6  # Chances of no noise. Between them, a share of the noise is removed.
_FAINTEST_NOISE = 0.008  # Of the standard deviation. Below it, the networks would add more error than they remove.
_PERHAPS_WHITE, _SURELY_WHITE = 0.2, 0.85
_SAME_LEVEL = (0.94, 1.15)  # The ratios within which the spectrum's level and the estimator's agree.
_CAMERA_CHANCES = (0.5, 0.8)
_TONE_LEVELS = (0.025, 0.04)  # Shares of white. Under fainter noise, the shift is smaller than the error in finding it.


class Choice(NamedTuple):
    """A model and the noise level that it is told. The shares say how much of its change, and of the tone's, counts."""

    model: Model
    noise_level: float
    share: float = 1
    tone_share: float = 0


def can_judge(frames: FrameReader) -> bool:
    """Return whether the frames hold a block."""
    return min(frames.space) >= BLOCK_SIDE


def judge_noise(frames: FrameReader, request: Request) -> Noise:
    """Return the noise of frames with one or three channels."""
    estimator = request.store.find_features("noise-level", "noise-level")
    return estimated_noise(frames.sample, lambda blocks: estimator.run(blocks, request.device))


def _white_sigma(frames: FrameReader, noise: Noise) -> float | None:
    """Return the noise's standard deviation if it is white."""
    if noise.white <= _PERHAPS_WHITE:
        return None
    sigma = estimate_sigma(frames.sample, quietest=noise.level / 3)
    # Only white noise has the whole image's level in the highest frequencies of the flattest blocks.
    levels_agree = _SAME_LEVEL[0] * noise.level < sigma < _SAME_LEVEL[1] * noise.level
    return sigma if noise.white > _SURELY_WHITE or levels_agree else None


def _tone_share(frames: FrameReader, noise: Noise, request: Request) -> float:
    """Return how far to trust that these are photos whose strong noise a tone curve has bent."""
    if frames.channels != 3:
        return 0
    if any(values.min() < 0 or values.max() > request.unit for values, _ in frames.sample):
        return 0  # Black and white are unknown.
    by_chance = np.interp(noise.camera, _CAMERA_CHANCES, (0, 1))
    return float(by_chance * np.interp(noise.level / request.unit, _TONE_LEVELS, (0, 1)))


def choose(frames: FrameReader, request: Request, noise: Noise | None = None) -> Choice:
    """Return the model for frames that share one noise. `noise` is their judgement, if that has been made."""
    model = request.white_model(frames.channels)
    if request.sigma is not None:
        return Choice(model, request.sigma)
    is_own = request.has_own_model(frames.channels)
    if not can_judge(frames) or (is_own and not model.card.blind):
        return Choice(model, estimate_sigma(frames.sample))
    noise = noise or judge_noise(frames, request)
    if is_own:
        return Choice(model, noise.level)
    if noise.level < _FAINTEST_NOISE * frames.moments[1]:
        return Choice(model, noise.level, share=0)

    share = float(np.interp(noise.clean, (_SURELY_NOISY, _SURELY_CLEAN), (1, 0)))
    sigma = _white_sigma(frames, noise) if share else None
    if sigma is not None:
        return Choice(model, sigma, share)
    return Choice(request.blind_model(frames.channels), noise.level, share, _tone_share(frames, noise, request))
