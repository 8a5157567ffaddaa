"""From a survey's plants to spots with a rate, and a rate of 0 for all the ground between."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import shapely
from rasterio import features
from rasterio.transform import array_bounds
from scipy.spatial import cKDTree

from casa_perception.errors import CasaError
from casa_perception.settings.declaration import Settings
from casa_perception.surveys.survey import Survey
from casa_perception.tracking.classes import ClassRules, severity_scales
from casa_perception.world.field_maps import MAX_DISTANCE_M, FieldMaps
from casa_perception.world.map_writing import Grid, Layer, Raster, as_wkb

MAX_RASTER_CELLS = 400_000_000
# Polygons end at the lines of this grid, so that none has more points than a terminal can take.
_SQUARE_M = 25.0
_PRECISION_M = 0.001
_QUARTER_SEGMENTS = 4
# A polygon with its corners on a circle lies inside that. One this much larger lies round it.
_OUTSIDE_SHARE = 1 / math.cos(math.pi / 4 / _QUARTER_SEGMENTS)
# GEOS rounds a corner with steps of up to one and a half times the angle that was asked for.
_CLEARANCE_SHARE = 1 / math.cos(1.5 * math.pi / 4 / _QUARTER_SEGMENTS)
_SMALLEST_HOLE_M2 = 0.25
_SEVERITY_STEPS = 10
_CELLS_ACROSS_A_SPOT, _FEWEST_CELLS_ACROSS_A_SPOT = 6, 2.5


class SpotSizes(NamedTuple):
    margin_m: float
    """Round each target, on top of its position's error."""
    min_width_m: float


def _joined_discs(points: np.ndarray, radii_m: np.ndarray) -> Any:
    radii_m = radii_m * _OUTSIDE_SHARE
    discs = shapely.buffer(shapely.points(points), radii_m, quad_segs=_QUARTER_SEGMENTS)
    return shapely.disjoint_subset_union_all(discs) if len(discs) else shapely.Polygon()


def _widened(area: Any, by_m: float) -> Any:
    """By at least that much, and by a little where that is 0, so that lines and points count."""
    by_m = math.copysign(abs(by_m) * _CLEARANCE_SHARE + 2 * _PRECISION_M, by_m)
    return shapely.buffer(area, by_m, quad_segs=_QUARTER_SEGMENTS)


def polygons_of(area: Any) -> np.ndarray:
    """Without the lines and points that an overlay leaves where two areas touch."""
    parts = shapely.get_parts(shapely.get_parts(area))
    return np.asarray(parts[shapely.area(parts) > 0])


def _areas(overlay: Any) -> Any:
    return shapely.MultiPolygon(list(polygons_of(overlay)))


def _attached(margins: Any, cores: Any) -> Any:
    """A spared plant may cut a scrap off a margin, which no sprayer could hit."""
    parts = polygons_of(margins)
    shapely.prepare(cores)
    return shapely.MultiPolygon(list(parts[shapely.intersects(cores, parts)]))


def _near(tree: cKDTree, centre: np.ndarray, radii_m: np.ndarray) -> np.ndarray:
    """The rows of the discs that may reach the square round that centre."""
    reach_m = _SQUARE_M / 2 + _OUTSIDE_SHARE * radii_m.max(initial=0)
    return np.array(tree.query_ball_point(centre, reach_m, p=np.inf), int)


def _without_specks(seen: Any) -> Any:
    """A few pixels without data are no reason to leave a hole in a spot."""
    wholes = []
    for part in polygons_of(seen):
        holes = [r for r in part.interiors if shapely.Polygon(r).area >= _SMALLEST_HOLE_M2]
        wholes.append(shapely.Polygon(part.exterior, holes))
    return shapely.union_all(wholes)


def _field_and_zones(survey: Survey, maps: FieldMaps | None) -> tuple[Any, Any]:
    """On the survey's plane. Either is None where there is no such map."""
    if maps is None:
        return None, None
    field, zones = shapely.transform(
        [maps.field, maps.zones], lambda points: survey.plane.to_map(maps.plane.to_lon_lat(points))
    )
    if zones is not None and (distance_m := zones.distance(survey.seen)) > MAX_DISTANCE_M:
        raise CasaError(
            f"The no-spray zones lie {distance_m / 1000:.0f} km from the survey. "
            "Are they longitude first?"
        )
    if field is not None and not field.intersects(survey.seen):
        raise CasaError("None of the survey lies inside the field's boundary.")
    return field, zones


class Prescription:
    """`polygons` cover the survey's outline without gap or overlap. They lie on its plane."""

    def __init__(
        self,
        survey: Survey,
        rules: ClassRules,
        settings: Settings,
        sizes: SpotSizes,
        maps: FieldMaps | None,
    ) -> None:
        self.survey, self.rules, self.settings, self.sizes = survey, rules, settings, sizes
        self.field, self.zones = _field_and_zones(survey, maps)
        seen = _without_specks(survey.seen)
        self.outline = shapely.convex_hull(seen)
        self.surveyed = seen if self.field is None else shapely.intersection(seen, self.field)
        self.forbidden = self._forbidden()
        self.sprayable = shapely.difference(self.surveyed, self.forbidden)
        shapely.prepare(self.sprayable)
        self.targets = survey.plants[rules.is_target[survey.plants["class_id"]]]
        self.is_sprayed = shapely.intersects_xy(self.sprayable, self.targets["point"])
        pieces = [(polygons_of(area), rate_l_ha) for area, rate_l_ha in self._pieces()]
        self.polygons = np.concatenate([polygons for polygons, _ in pieces])
        self.rates_l_ha = np.concatenate([np.full(len(own), rate) for own, rate in pieces])

    def _forbidden(self) -> Any:
        """Where a veto holds: at zones, outside the field, and round protected animals."""
        settings, plants = self.settings, self.survey.plants
        animals = plants[self.rules.is_protected[plants["class_id"]]]
        kept_clear_m = settings.protected_buffer_m + settings.keep_out_growth_m
        radii_m = animals["radius_m"] + animals["error_m"] + kept_clear_m + _PRECISION_M
        areas = [_joined_discs(animals["point"], radii_m)]
        clearance_m = settings.zone_buffer_m + self.survey.error_m
        if self.zones is not None:
            areas.append(_widened(self.zones, clearance_m))
        if self.field is not None:
            areas.append(shapely.difference(self.outline, _widened(self.field, -clearance_m)))
        return shapely.union_all(areas)

    def _target_rates_l_ha(self) -> np.ndarray:
        targets = self.targets
        scales = severity_scales(targets["point"], targets["radius_m"], self.settings)
        # In a few steps, or each target would need a polygon of its own.
        scales = np.ceil(scales * _SEVERITY_STEPS - 1e-9) / _SEVERITY_STEPS
        return np.asarray(self.rules.rates_l_ha[targets["class_id"]] * scales).round(2)

    def _pieces(self) -> Iterator[tuple[Any, float]]:
        """The ground of each rate in each square. Where spots overlap, the higher rate holds."""
        plants, targets, sizes = self.survey.plants, self.targets, self.sizes
        points, rates_l_ha = targets["point"], self._target_rates_l_ha()
        # A spot always covers its target, wherever that may stand. Only its margin gives way.
        cores_m = np.maximum(targets["radius_m"] + targets["error_m"], sizes.min_width_m / 2)
        reaches_m = np.maximum(targets["radius_m"] + targets["error_m"] + sizes.margin_m, cores_m)
        spared = plants[self.rules.is_spared[plants["class_id"]]]
        spared = spared[spared["radius_m"] > spared["error_m"]]
        sure_radii_m = spared["radius_m"] - spared["error_m"]
        target_tree, spared_tree = (
            cKDTree(own["point"], balanced_tree=False) for own in (targets, spared)
        )
        for centre, square in self._squares():
            rest, near = square, _near(target_tree, centre, reaches_m)
            if not len(near):
                yield square, 0.0
                continue
            beside = _near(spared_tree, centre, sure_radii_m)
            kept_dry = _joined_discs(spared["point"][beside], sure_radii_m[beside])
            allowed = _areas(shapely.intersection(self.sprayable, square))
            for rate_l_ha in np.unique(rates_l_ha[near])[::-1].tolist():
                own = near[rates_l_ha[near] == rate_l_ha]
                cores = _joined_discs(points[own], cores_m[own])
                margined = own[reaches_m[own] > cores_m[own]]
                margins = _joined_discs(points[margined], reaches_m[margined])
                spots = shapely.union(cores, _attached(margins.difference(kept_dry), cores))
                spots = _areas(shapely.intersection(spots, allowed))
                yield shapely.intersection(rest, spots, grid_size=_PRECISION_M), rate_l_ha
                rest = _areas(shapely.difference(rest, spots, grid_size=_PRECISION_M))
            yield rest, 0.0

    def _squares(self) -> Iterator[tuple[np.ndarray, Any]]:
        """The centre of each, and its part of the outline."""
        low, high = np.reshape(self.outline.bounds, (2, 2))
        corners = product(*map(np.arange, np.floor(low), high, (_SQUARE_M,) * 2))
        for corner in map(np.array, corners):
            square = shapely.box(*corner, *(corner + _SQUARE_M))
            part = _areas(shapely.intersection(square, self.outline, grid_size=_PRECISION_M))
            if not part.is_empty:
                yield corner + _SQUARE_M / 2, part

    def summary(self) -> dict[str, Any]:
        areas_ha = shapely.area(self.polygons) / 1e4
        litres = float(areas_ha @ self.rates_l_ha)
        # The yardstick leaves the same ground dry, or a zone would count as a saving.
        found_rates_l_ha = self.rules.rates_l_ha[self.targets["class_id"]]
        rate_l_ha = float(found_rates_l_ha.max()) if len(self.targets) else self.settings.rate_l_ha
        broadcast_litres = self.sprayable.area / 1e4 * rate_l_ha
        found, sprayed = (
            Counter(plants["class_id"].tolist())
            for plants in (self.survey.plants, self.targets[self.is_sprayed])
        )
        saved = round(max(1 - litres / broadcast_litres, 0), 4) if broadcast_litres else None
        rules = self.rules
        return {
            "hectares": round(self.surveyed.area / 1e4, 5),
            "hectares_sprayable": round(self.sprayable.area / 1e4, 5),
            "hectares_sprayed": round(float(areas_ha[self.rates_l_ha > 0].sum()), 5),
            "litres": round(litres, 4),
            "broadcast_litres": round(broadcast_litres, 4),
            "chemical_saved": saved,
            "targets": len(self.targets),
            "targets_left_dry": int((~self.is_sprayed).sum()),
            "position_error_m": round(self.survey.error_m, 2),
            "margin_m": self.sizes.margin_m,
            "min_spot_m": self.sizes.min_width_m,
            "by_class": {
                name: {
                    "role": rules.roles[class_id].value,
                    "rate_l_ha": float(rules.rates_l_ha[class_id]),
                    "found": found[class_id],
                    "sprayed": sprayed[class_id],
                }
                for class_id, name in enumerate(rules.names)
            },
        }

    def on_earth(self, areas: Any) -> Any:
        return shapely.transform(areas, self.survey.plane.to_lon_lat)

    def layer(self) -> Layer:
        """`scale` is for the node's `prescription` setting, which knows each class's rate."""
        batches = np.array_split(self.polygons, len(self.polygons) // 2000 + 1)
        wkb = np.concatenate([as_wkb(self.on_earth(batch)) for batch in batches])
        scales = (self.rates_l_ha > 0).astype(float)
        return Layer(wkb, {"rate_l_ha": self.rates_l_ha, "scale": scales})

    def raster(self, most_cells: int = MAX_RASTER_CELLS) -> Raster:
        width_m = self.sizes.min_width_m
        bounds = self.on_earth(self.outline).bounds
        grid = Grid.over(bounds, width_m / _CELLS_ACROSS_A_SPOT, most_cells)
        if (needed_m := grid.cell_m * _FEWEST_CELLS_ACROSS_A_SPOT) > width_m:
            raise CasaError(
                f"A raster of this field can have cells no finer than {grid.cell_m:.2f} m, which "
                f"would lose spots of {width_m:g} m. Give --min-spot {needed_m + 0.05:.1f}."
            )
        return Raster(grid, self._burnt_strips(grid))

    def _burnt_strips(self, grid: Grid) -> Iterator[np.ndarray]:
        """A cell has the rate at its centre, or 0 if it so much as touches forbidden ground."""
        is_spot = self.rates_l_ha > 0
        spots, rates_l_ha = self.polygons[is_spot], self.rates_l_ha[is_spot]
        tree, forbidden = shapely.STRtree(spots), self.on_earth(polygons_of(self.forbidden))
        for strip in grid.strips():
            cells = np.zeros((strip.height, strip.width), np.float32)
            extent = shapely.box(*array_bounds(*cells.shape, strip.transform))
            reach = shapely.transform(extent, self.survey.plane.to_map).buffer(_SQUARE_M / 5)
            if len(near := tree.query(reach)):
                shapes = zip(self.on_earth(spots[near]), rates_l_ha[near], strict=True)
                features.rasterize(shapes, out=cells, transform=strip.transform)
            if len(dry := forbidden[shapely.intersects(forbidden, extent)]):
                zeros = ((area, 0) for area in dry)
                features.rasterize(zeros, out=cells, transform=strip.transform, all_touched=True)
            yield cells
