"""Droplets falling through downwash and wind. The planner knows none of this."""

import numpy as np

DIAMETERS_M = np.array([220e-6, 300e-6, 380e-6])
VOLUME_SHARES = np.array([0.25, 0.5, 0.25])
_EXIT_SPEED_M_S = 15.0
_DOWNWASH_M_S, _DOWNWASH_FADE_M = 10.0, 8.0
_WATER_KG_M3, _AIR_KG_M3, _AIR_VISCOSITY_PA_S = 998.0, 1.2, 1.81e-5
_GRAVITY = np.array([0, 0, -9.81])
_STEPS = 24


def land(
    nozzles: np.ndarray,
    velocities: np.ndarray,
    down: np.ndarray,
    wind: np.ndarray,
    crop_z_m: np.ndarray,
) -> np.ndarray:
    """Where each droplet size reaches the crop, with shape (moments, nozzles, sizes, 2).

    `nozzles` and `velocities` are (moments, nozzles, 3). The aircraft's `down` axis, the `wind`
    and the crop's top have a row per moment.
    """
    down = down[:, None, None]
    air = np.c_[wind, np.zeros(len(wind))][:, None, None]
    position = np.repeat(nozzles[:, :, None], len(DIAMETERS_M), axis=2)
    velocity = velocities[:, :, None] + _EXIT_SPEED_M_S * down
    step_m = (position[..., 2:] - crop_z_m[:, None, None, None]).clip(0) / _STEPS
    diameters_m = DIAMETERS_M[:, None]
    stokes_s = _WATER_KG_M3 * diameters_m**2 / (18 * _AIR_VISCOSITY_PA_S)
    for step in range(_STEPS):
        flow = air + down * _DOWNWASH_M_S * np.exp(-(step + 0.5) * step_m / _DOWNWASH_FADE_M)
        slip_m_s = np.linalg.norm(velocity - flow, axis=-1, keepdims=True)
        reynolds = _AIR_KG_M3 * slip_m_s * diameters_m / _AIR_VISCOSITY_PA_S
        response_s = stokes_s / (1 + 0.15 * reynolds**0.687)  # Schiller and Naumann's drag.
        settled = flow + _GRAVITY * response_s
        step_s = step_m / (-velocity[..., 2:]).clip(0.5)
        after = settled + (velocity - settled) * np.exp(-step_s / response_s)
        position = position + (velocity + after) / 2 * step_s
        velocity = after
    return position[..., :2]
