"""Searching an orthomosaic of any size, a block of tiles at a time."""

import logging
import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio
import shapely
from pyproj import Transformer
from pyproj.exceptions import ProjError
from rasterio import features
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from casa_perception.errors import CasaError
from casa_perception.inference.cells import Detections
from casa_perception.surveys.progress import Arrays, file_identity, kept_progress, with_bar
from casa_perception.surveys.search import Tiling, as_rows, of_rows
from casa_perception.surveys.searcher import Searcher
from casa_perception.surveys.survey import Backdrop, Survey, as_plants, distinct_boxes
from casa_perception.tracking.sightings import with_targets_pooled
from casa_perception.world.geometry import Spots
from casa_perception.world.georeference import Plane
from casa_perception.world.geotiff import check_width, open_orthomosaic, rgb_bands

MAX_GIGAPIXELS = 100
_GDAL_CACHE_BYTES = 96 << 20
_BLOCK_PX = 3000
# A fine picture is shrunk as it is read, but keeps this many pixels for each that is searched.
_READ_OVERSAMPLING = 1.5
_MERGED_ROWS = 12
# In pixels of the network's input: the cells in which it is noted what ground was seen.
_SEEN_CELL_PX = 12
_BACKDROP_PX = 1500
_HOW_TO_TILE = "Store it in tiles: gdal_translate -co TILED=YES -co BIGTIFF=YES OLD NEW"


class _Run(NamedTuple):
    """Some tiles in a row or a column, and the pixels that they answer for."""

    tiles: range
    start_px: int
    end_px: int


def _runs(spans: list[list[int]], length: int) -> list[_Run]:
    """They meet in the middle of the tiles' overlap."""
    seams_px = [0, *((one[1] + other[0]) // 2 for one, other in pairwise(spans)), spans[-1][1]]
    firsts = [*range(0, len(spans), length), len(spans)]
    return [_Run(range(a, b), seams_px[a], seams_px[b]) for a, b in pairwise(firsts)]


class Mosaic:
    """The file's pixels, and where they lie. They are searched along the file's own axes."""

    def __init__(self, path: Path, source: rasterio.DatasetReader) -> None:
        self.path, self._source = path, source
        self.size_px = width, height = source.width, source.height
        if width * height > MAX_GIGAPIXELS * 10**9:
            raise CasaError(f"{path} is larger than the limit of {MAX_GIGAPIXELS} gigapixels.")
        try:
            self._to_wgs84 = Transformer.from_crs(source.crs, "EPSG:4326", always_xy=True)
            centre = self._lon_lat(np.array([(width / 2, height / 2)]))[0]
            self.plane = Plane(tuple(centre))
        except ProjError as error:
            raise CasaError(f"{path} has a coordinate system that is not on the Earth.") from error
        self.corners = self.to_plane(np.array([(0, 0), (width, 0), (0, height)]))
        sides_m = np.linalg.norm(self.corners[1:] - self.corners[0], axis=1)
        check_width(path, sides_m.max())
        self.pixel_m = sides_m / self.size_px
        self.identity = file_identity(path), source.transform, source.crs.to_wkt(), source.nodata
        block_px = source.block_shapes[0]
        if math.prod(block_px) * source.count > _GDAL_CACHE_BYTES:
            raise CasaError(f"{path} is stored in one piece. {_HOW_TO_TILE}")
        if block_px[1] * _BLOCK_PX * source.count > 2 * _GDAL_CACHE_BYTES:
            logging.getLogger(__name__).warning(
                "%s is stored in long rows, which are slow to search. %s", path, _HOW_TO_TILE
            )

    def _lon_lat(self, pixels: np.ndarray) -> np.ndarray:
        matrix = np.reshape(self._source.transform[:6], (2, 3))
        x, y = matrix[:, :2] @ pixels.T + matrix[:, 2:]
        # As lists, since pyproj takes an array of one number for a scalar.
        return np.column_stack(self._to_wgs84.transform(x.tolist(), y.tolist()))

    def to_plane(self, pixels: np.ndarray) -> np.ndarray:
        return self.plane.to_map(self._lon_lat(pixels))

    def read(self, window: Window, step_px: int) -> tuple[np.ndarray, np.ndarray | None]:
        """RGB, with its mean colour in any holes, and which pixels have data, unless all do."""
        source = self._source
        shape = math.ceil(window.height / step_px), math.ceil(window.width / step_px)
        rgb, has_data = np.empty((*shape, 3), np.uint8), None
        try:
            bands_first = rgb.transpose(2, 0, 1)
            source.read(rgb_bands(source), bands_first, window, resampling=Resampling.average)
            if MaskFlags.all_valid not in source.mask_flag_enums[0]:
                has_data = source.dataset_mask(window=window, out_shape=shape) > 127
        except RasterioError as error:
            raise CasaError(f"{self.path} is damaged: {error.__cause__ or error}") from error
        if has_data is None or has_data.all():
            return rgb, None
        rgb[~has_data] = cv2.mean(rgb, has_data.view(np.uint8))[:3]
        return rgb, has_data


class _Search:
    def __init__(self, mosaic: Mosaic, searcher: Searcher, zooms: np.ndarray) -> None:
        self._mosaic, self._rules = mosaic, searcher.rules
        self._tiling = tiling = Tiling(searcher.detector, mosaic.size_px, zooms)
        self._step_px = max(1, int(1 / zooms.max() / _READ_OVERSAMPLING))
        self.cell_px = max(1, round(_SEEN_CELL_PX / zooms.max() / self._step_px)) * self._step_px
        self._backdrop_zoom = min(_BACKDROP_PX / max(mosaic.size_px), 1)
        down, across = (
            _runs(spans, max(1, _BLOCK_PX * self._step_px // spans[0][1]))
            for spans in (tiling.rows, tiling.columns)
        )
        self.blocks = list(product(down, across))

    def in_backdrop(self, *runs: _Run) -> tuple[slice, ...]:
        zoom = self._backdrop_zoom
        return tuple(slice(int(r.start_px * zoom), math.ceil(r.end_px * zoom)) for r in runs)

    def search_block(self, down: _Run, across: _Run) -> Arrays:
        """`boxes` has a row for each: its tile's row and column, then what `as_rows` gives."""
        tiling, step_px = self._tiling, self._step_px
        left, top = tiling.window(down.tiles[0], across.tiles[0])[:2]
        right, bottom = tiling.window(down.tiles[-1], across.tiles[-1])[2:]
        rgb, has_data = self._mosaic.read(Window(left, top, right - left, bottom - top), step_px)

        def part(window: tuple[int, int, int, int]) -> tuple[slice, slice]:
            x_min, y_min, x_max, y_max = np.subtract(window, (left, top) * 2) / step_px
            return np.s_[int(y_min) : math.ceil(y_max), int(x_min) : math.ceil(x_max)]

        boxes = [np.zeros((0, 8), np.float32)]
        for tile in product(down.tiles, across.tiles):
            pixels = part(tiling.window(*tile))
            if has_data is not None and not has_data[pixels].any():
                continue
            found = tiling.search(rgb[pixels])
            if has_data is not None:  # The edge of a hole can look like a plant.
                x, y = ((found.boxes[:, :2] + found.boxes[:, 2:]) / 2 / step_px).astype(int).T
                found = found[has_data[pixels][y, x]]
            boxes.append(np.c_[np.full((len(found), 2), tile, np.float32), as_rows(found)])
        own = part((across.start_px, down.start_px, across.end_px, down.end_px))
        ground = self._ground(rgb[own], None if has_data is None else has_data[own], down, across)
        return {"boxes": np.concatenate(boxes)} | ground

    def _ground(
        self, rgb: np.ndarray, has_data: np.ndarray | None, down: _Run, across: _Run
    ) -> Arrays:
        """Which cells of a block were seen, and its piece of the backdrop."""
        stride = max(1, min(self.cell_px // self._step_px, *rgb.shape[:2]))
        cells = np.s_[stride // 2 :: stride, stride // 2 :: stride]
        # Some programs leave the ground outside the survey black or white, and mark nothing.
        is_seen = np.asarray(rgb[cells].any(2) & (rgb[cells] < 255).any(2))
        if has_data is not None:
            is_seen &= has_data[cells]
        rows, columns = self.in_backdrop(down, across)
        size_px = columns.stop - columns.start, rows.stop - rows.start
        alpha = cv2.resize(is_seen.astype(np.uint8) * 255, size_px)
        return {"is_seen": is_seen, "backdrop": np.dstack([cv2.resize(rgb, size_px), alpha])}

    def plants(self, boxes: np.ndarray) -> Iterator[np.ndarray]:
        """Those of each band of tiles. The rows beside it show what its edges cut."""
        for band in _runs(self._tiling.rows, _MERGED_ROWS):
            near = boxes[(band.tiles[0] - 1 <= boxes[:, 0]) & (boxes[:, 0] <= band.tiles[-1] + 1)]
            # Each tile's boxes lie together.
            firsts = np.flatnonzero(np.diff(near[:, :2], axis=0, prepend=-1).any(1))
            parts = [of_rows(rows[:, 2:]) for rows in np.split(near, firsts)[1:]]
            found = self._tiling.merged(near[firsts, :2].astype(int).tolist(), parts)
            centres_px = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
            spots = self._spots(found, centres_px)
            found = with_targets_pooled(found, spots, self._rules)
            is_own = (band.start_px <= centres_px[:, 1]) & (centres_px[:, 1] < band.end_px)
            is_own &= found.scores >= self._rules.thresholds[found.class_ids]
            rows = distinct_boxes(found, spots, self._rules)
            yield as_plants(found, spots, 0.0)[rows[is_own[rows]]]

    def _spots(self, found: Detections, centres_px: np.ndarray) -> Spots:
        sizes_m = (found.boxes[:, 2:] - found.boxes[:, :2]) * self._mosaic.pixel_m
        return Spots(self._mosaic.to_plane(centres_px), sizes_m.max(1) / 2, np.zeros(len(found)))


def _seen_pixels(is_seen: np.ndarray, down: _Run, across: _Run) -> list[Any]:
    """As polygons whose corners are whole pixels, so that those of neighbouring blocks join."""
    corner = np.array([across.start_px, down.start_px])
    cell_px = (np.array([across.end_px, down.end_px]) - corner) / is_seen.shape[::-1]
    outlines = features.shapes(is_seen.astype(np.uint8), is_seen)
    polygons = [shapely.geometry.shape(outline) for outline, _ in outlines]
    return list(shapely.transform(polygons, lambda cells: (corner + cells * cell_px).round()))


def _searched(mosaic: Mosaic, searcher: Searcher) -> Survey:
    path, scale, own_mm_per_px = mosaic.path, searcher.scale, 1e3 * mosaic.pixel_m
    coarsest = float(own_mm_per_px.max())
    mm_per_px = scale.mm_per_px or coarsest / (searcher.detector.tile_zoom or 1)
    if fault := scale.fault(coarsest, mm_per_px):
        raise CasaError(f"{path} {fault}")
    search = _Search(mosaic, searcher, own_mm_per_px / mm_per_px)
    boxes, seen_px, least_score = [], [], searcher.rules.thresholds.min()
    backdrop = np.zeros((*(s.stop for s in search.in_backdrop(*search.blocks[-1])), 4), np.uint8)
    with kept_progress(mosaic.identity, searcher.identity) as progress:
        for block in with_bar(search.blocks, "Searching"):
            done = progress.once(block, partial(search.search_block, *block))
            boxes.append(done["boxes"][done["boxes"][:, 6] >= least_score])
            seen_px += _seen_pixels(done["is_seen"], *block)
            backdrop[search.in_backdrop(*block)] = done["backdrop"]
    if not seen_px:
        raise CasaError(f"{path} shows no ground: all of it is black, white or marked as no data.")
    seen = shapely.simplify(shapely.union_all(seen_px), search.cell_px)
    description = (
        f"an orthomosaic of {mosaic.size_px[0]} × {mosaic.size_px[1]} pixels at {coarsest:.3g} mm, "
        f"searched at {mm_per_px:.3g} mm per pixel"
    )
    return Survey(
        mosaic.plane,
        np.concatenate(list(search.plants(np.concatenate(boxes)))),
        shapely.make_valid(shapely.transform(seen, mosaic.to_plane), method="structure"),
        error_m=0.0,
        description=description,
        warnings=scale.warnings(coarsest),
        backdrop=Backdrop(backdrop, mosaic.corners),
    )


def search_orthomosaic(path: Path, searcher: Searcher) -> Survey:
    """Its positions are taken to be exact."""
    gdal = rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES, GDAL_NUM_THREADS="ALL_CPUS")
    with gdal, open_orthomosaic(path) as source:
        return _searched(Mosaic(path, source), searcher)
