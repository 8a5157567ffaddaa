"""POD-YOLO's screening of photos: is the part that draws the eye sharp, and the rest quiet?

The paper's saliency model is a commercial service. This uses Hou and Zhang's spectral residual.
"""

from dataclasses import dataclass

import cv2
import numpy as np

_SALIENCY_PX, _JUDGED_PX = 64, 1280
_SALIENT_SHARE = 0.2
_SECOND_DIFFERENCE = np.outer([1.0, -2, 1], [1.0, -2, 1]) / 6  # White noise keeps its spread.


@dataclass(frozen=True)
class Quality:
    contrast: float
    """The standard deviation of the salient part, in grey levels."""
    blur: float
    """The share of the salient part's gradients that survives a further blur, on the worse axis."""
    noise: float
    """The standard deviation of the background's noise, in grey levels."""

    def faults(self, max_blur: float, max_noise: float, min_contrast: float) -> list[str]:
        if self.contrast < min_contrast:
            return ["featureless"]
        return ["blurred"] * (self.blur > max_blur) + ["noisy"] * (self.noise > max_noise)


def salient_part(grey: np.ndarray) -> np.ndarray:
    small = cv2.resize(grey, (_SALIENCY_PX,) * 2, interpolation=cv2.INTER_AREA)
    spectrum = np.fft.fft2(small)
    log_amplitude = np.log1p(np.abs(spectrum))
    residual = log_amplitude - cv2.blur(log_amplitude, (3, 3))
    attention = np.abs(np.fft.ifft2(np.exp(residual + 1j * np.angle(spectrum)))) ** 2
    attention = cv2.GaussianBlur(attention.astype(np.float32), (0, 0), 2.5)
    return cv2.resize(attention, grey.shape[::-1]) >= np.quantile(attention, 1 - _SALIENT_SHARE)


def _blur(grey: np.ndarray, part: np.ndarray, axis: int) -> float:
    smeared = cv2.blur(grey, (1, 9) if axis == 0 else (9, 1))
    before, after = (
        np.square(np.diff(each, axis=axis, append=each.take([-1], axis))[part]).sum()
        for each in (grey, smeared)
    )
    return float(np.sqrt(after / max(before, 1e-9)))


def judge(bgr: np.ndarray) -> Quality:
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    if (zoom := _JUDGED_PX / max(grey.shape)) < 1:
        size_px = [max(1, round(side_px * zoom)) for side_px in grey.shape[::-1]]
        grey = cv2.resize(grey, size_px, interpolation=cv2.INTER_AREA)
    grey = grey.astype(np.float32)
    part = salient_part(grey)
    if part.all() or not part.any():
        return Quality(0, 0, 0)
    # The median ignores edges, and 1.48 turns it into a standard deviation.
    noise = 1.48 * np.median(np.abs(cv2.filter2D(grey, -1, _SECOND_DIFFERENCE)[~part]))
    blur = max(_blur(grey, part, axis) for axis in (0, 1))
    return Quality(round(float(grey[part].std()), 2), round(blur, 3), round(float(noise), 2))
