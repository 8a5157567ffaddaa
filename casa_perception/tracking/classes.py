"""What each of the model's classes means for spraying."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from casa_perception.errors import CasaError, unknown_name
from casa_perception.inference.guard import BYSTANDER
from casa_perception.inference.model_file import ModelInfo
from casa_perception.inference.roles import Role
from casa_perception.settings.declaration import Settings

_SEVERITY_RADIUS_M = 0.5


def _role(name: str, in_model: Role, settings: Settings) -> Role:
    own_rate_l_ha = settings.class_rate_l_ha.get(name)
    if own_rate_l_ha:
        return Role.TARGET
    if in_model is Role.PROTECTED or name in settings.protected_classes:
        return Role.PROTECTED
    if name in settings.spared_classes:
        return Role.SPARED
    return Role.IGNORED if own_rate_l_ha == 0 else in_model


class ClassRules(NamedTuple):
    """All but the last have an entry per class."""

    names: tuple[str, ...]
    roles: tuple[Role, ...]
    thresholds: np.ndarray
    rates_l_ha: np.ndarray
    """0 for all but targets."""
    is_target: np.ndarray
    is_spared: np.ndarray
    is_protected: np.ndarray
    max_target_m: float

    @classmethod
    def of(cls, settings: Settings, model: ModelInfo) -> "ClassRules":
        names = model.class_names
        if names == (BYSTANDER,):
            raise CasaError(
                "The guard finds people and animals, and cannot be the model that sprays. "
                "It runs beside that model while the setting `guard` is true."
            )
        named = settings.protected_classes, settings.spared_classes
        for name in chain(*named, settings.class_rate_l_ha, settings.class_threshold):
            if name not in names:
                raise unknown_name("class", name, names)
        roles, thresholds, rates_l_ha = [], [], []
        for name, in_model, own in zip(names, model.roles, model.thresholds, strict=True):
            roles.append(role := _role(name, in_model, settings))
            threshold = settings.class_threshold.get(name, own)
            thresholds.append(settings.veto_score if role is Role.PROTECTED else threshold)
            rate_l_ha = settings.class_rate_l_ha.get(name, settings.rate_l_ha)
            rates_l_ha.append(rate_l_ha if role is Role.TARGET else 0.0)
        if min(thresholds) < settings.min_score:
            raise CasaError(
                f"min_score is {settings.min_score}, which hides boxes that a veto or a target "
                f"needs from {min(thresholds)} up."
            )
        return cls(
            names,
            tuple(roles),
            np.array(thresholds),
            np.array(rates_l_ha),
            is_target=np.array(rates_l_ha) > 0,
            is_spared=np.array([role is Role.SPARED for role in roles]),
            is_protected=np.array([role is Role.PROTECTED for role in roles]),
            max_target_m=settings.max_target_m or model.max_target_m or math.inf,
        )

    def target_thresholds(self) -> dict[str, float]:
        rows = zip(self.names, self.thresholds.tolist(), self.rates_l_ha, strict=True)
        return {name: threshold for name, threshold, rate_l_ha in rows if rate_l_ha}

    def lines(self) -> list[str]:
        """Each class with its role and rate, for an operator to check."""
        lines = []
        for name, role, threshold, rate_l_ha in zip(
            self.names, self.roles, self.thresholds, self.rates_l_ha, strict=True
        ):
            meaning = {
                Role.TARGET: f"sprayed at {rate_l_ha:g} L/ha from a score of {threshold:g}",
                Role.IGNORED: f"0 L/ha until class_rate_l_ha.{name} is set",
                Role.SPARED: "0 L/ha, and margins keep off it",
                Role.PROTECTED: f"0 L/ha, and it vetoes spray from a score of {threshold:g}",
            }
            lines.append(f"Class {name}: {role.value}, {meaning[role]}.")
        if math.isfinite(self.max_target_m):
            lines.append(f"Nothing longer than {self.max_target_m:g} m is a target.")
        return lines


def severity_scales(points: np.ndarray, radii_m: np.ndarray, settings: Settings) -> np.ndarray:
    """The share of its class's rate that each target gets, from how crowded its patch is."""
    if settings.light_rate_scale == 1 or not len(points):
        return np.ones(len(points))
    cover = (radii_m / _SEVERITY_RADIUS_M) ** 2
    pairs = cKDTree(points).query_pairs(_SEVERITY_RADIUS_M, output_type="ndarray")
    cover = cover + np.bincount(pairs.ravel(), cover[pairs[:, ::-1].ravel()], len(points))
    return np.interp(cover, (0, settings.severe_cover), (settings.light_rate_scale, 1))
