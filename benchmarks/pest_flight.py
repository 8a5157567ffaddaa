"""A simulated 4K flight over cut-out animals of 3 cm, laid on real ground, through the real node.

Settings are chosen with --split valid, on seeds below 100. The figures come from the test splits.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count, cycle, islice, product
from typing import Any

import cv2
import numpy as np
import rclpy
from flights import fly, pooled, score
from live_flight import LiveFlight
from real_ground import MM_PER_PX
from scipy.stats import binomtest
from small_pests import parser_for_animals

from casa_perception.inference.model_file import read_model
from casa_perception.ros.process import prepare_for_large_frames
from casa_perception.settings.declaration import Settings
from casa_perception.simulation.bystanders import posed
from casa_perception.simulation.flight import FlightPlan
from casa_perception.simulation.ground import MARGIN_M, TILE_PX, Ground, Plant
from casa_perception.simulation.ground_plan import GroundPlan
from casa_perception.simulation.simulator import Simulator
from casa_perception.simulation.sprites import stamp
from casa_perception.training.laid_photos import any_of, shadow_of
from casa_perception.training.pest_photos import Animal, read_animals

_LENGTH_M, _TEXEL_M = 0.03, 0.001
# A protected animal keeps the ground dry for over 2 m round it, and pests there must be missed.
_APART_M, _APART_JITTER_M = 3.0, 0.25
_SHADOW_PX, _SHADOW_DARKNESS = 2, 0.3
_CAMERA = {"frame_px": (3840, 2160), "frame_rate_hz": 7, "exposure_s": 5e-4, "encoding": "bayer"}
# The guard holds over soy for its signs, and a hold would hide what the model does.
# Two cores need over a second for the last look round a pulse.
RIG = {"armed": True, "guard": False, "max_frame_age_s": 2.0}

Result = dict[str, Any]
Lay = Callable[[np.random.Generator, np.ndarray], np.ndarray]
"""From the points of a flight's track to those of its animals."""


def apart(swath_m: float, rng: np.random.Generator, track: np.ndarray) -> np.ndarray:
    """One after another along a straight track, anywhere across the swath."""
    length_m = np.linalg.norm(track[-1] - track[0])
    along = (track[-1] - track[0]) / length_m
    ahead_m = np.arange(_APART_M, length_m - _APART_JITTER_M, _APART_M)
    ahead_m += rng.uniform(-_APART_JITTER_M, _APART_JITTER_M, len(ahead_m))
    left_m = rng.uniform(-swath_m / 2, swath_m / 2, len(ahead_m))
    return track[0] + np.outer(ahead_m, along) + np.outer(left_m, (-along[1], along[0]))


def scattered(per_m2: float, rng: np.random.Generator, track: np.ndarray) -> np.ndarray:
    low, high = track.min(0) - MARGIN_M, track.max(0) + MARGIN_M
    return rng.uniform(low, high, (round(per_m2 * np.prod(high - low)), 2))


class AnimalGround(Ground):
    """Another ground, enlarged, with animals on it in place of its own labels."""

    def __init__(
        self, flight: Simulator, animals: Mapping[str, Sequence[Animal]], lay: Lay
    ) -> None:
        super().__init__(_TEXEL_M)
        self._under = flight.ground
        self._laid: dict[tuple[int, ...], list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        rng = np.random.default_rng([flight.plan.seed, 17])
        # Classes take turns, so that every flight has its share of protected animals.
        names = cycle(rng.permutation(list(animals)).tolist())
        for point, name in zip(lay(rng, flight.flight.track), names, strict=False):
            sprite = posed(rng, any_of(rng, animals[name]).pixels, _LENGTH_M / _TEXEL_M)
            sides_px = np.array(sprite.shape[1::-1])
            corner = (point / _TEXEL_M - sides_px / 2).round().astype(int)
            last = (corner + sides_px + _SHADOW_PX) // TILE_PX
            for tile in product(*map(range, corner // TILE_PX, last + 1)):
                self._laid[tile].append((sprite, corner))
            self.plants.append(Plant(point[0], point[1], _LENGTH_M / 2, name))

    def paint_tile(self, column: int, row: int) -> np.ndarray:
        origin_px, coarse_m = np.array([column, row]) * TILE_PX, self._under.texel_m
        low = (origin_px + 0.5) * _TEXEL_M
        bgra, first = self._under.patch(low - 2 * coarse_m, low + TILE_PX * _TEXEL_M + 2 * coarse_m)
        to_coarse = np.c_[np.eye(2) * _TEXEL_M, low - first] / coarse_m
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        enlarged = cv2.warpAffine(bgra, to_coarse, (TILE_PX, TILE_PX), flags=flags)
        tile = cv2.cvtColor(enlarged, cv2.COLOR_BGRA2RGB)
        for sprite, corner in self._laid.get((column, row), ()):
            place = corner - origin_px
            stamp(tile, shadow_of(sprite, _SHADOW_DARKNESS), *(place + _SHADOW_PX).tolist())
            stamp(tile, sprite, *place.tolist())
        return tile


def flight_over(
    where: GroundPlan,
    rig: Settings,
    animals: Mapping[str, Sequence[Animal]],
    lay: Lay,
    **plan: float,
) -> Simulator:
    flight = Simulator(FlightPlan(**_CAMERA, **plan), rig, where)
    flight.ground = AnimalGround(flight, animals, lay)
    return flight


def _share(part: int, whole: int) -> str:
    if not whole:
        return ""
    low, high = binomtest(part, whole).proportion_ci(method="wilson")
    return f"{part / whole:.0%} of {whole} ({low:.0%} to {high:.0%})"


def print_row(title: str, flights: Sequence[Result], bare: Sequence[Result] = ()) -> None:
    rows = [row for result in flights for row in result["by_class"].values()]
    protected = [row for row in rows if row["role"] == "protected"]
    in_swath, dosed = (sum(row.get(key, 0) for row in protected) for key in ("in_swath", "dosed"))
    scores = pooled(flights)
    cells = (
        title,
        _share(scores.hits, scores.targets),
        _share(in_swath - dosed, in_swath),
        f"{1 - scores.saved:.1%}",
        f"{1 - pooled(bare).saved:.1%}" if bare else "",
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = parser_for_animals(__doc__)
    parser.add_argument("--speed", type=float, default=1.2, help="In m/s.")
    parser.add_argument("--height", type=float, default=3.0, help="In m.")
    parser.add_argument("--mm-per-px", type=float, default=1.45, help="The scale of the search.")
    parser.add_argument("--per-m2", type=float, help="Scatter so many animals, not 3 m apart.")
    parser.add_argument("--flights", type=int, default=2, help="Over each field.")
    given = parser.parse_args()
    prepare_for_large_frames()
    rclpy.init()
    rig = Settings(**RIG, model=given.model, ground_mm_per_px=given.mm_per_px)
    lay = partial(scattered, given.per_m2) if given.per_m2 else partial(apart, rig.swath_width_m)
    model, animals = read_model(given.model).info, read_animals(given.animals, given.split)
    seeds = count(201 if given.split == "test" else 0)
    print("| Ground | Pests hit | Protected spared | Chemical | With no animal |")
    print("|---|---|---|---|---|")
    flown, bare, labelled = [], [], []
    for name, mm_per_px in MM_PER_PX.items():
        where = GroundPlan(photos=given.data / name, mm_per_px=mm_per_px, split=given.split)
        flight = partial(
            flight_over, where, rig, animals, speed_m_s=given.speed, height_m=given.height
        )
        for seed in islice(seeds, given.flights):
            simulator = flight(lay, seed=seed)
            labelled.append(score(fly(simulator, rig.cameras, None, model.class_names), rig, model))
            flown.append(LiveFlight(simulator).fly(rig))
        bare.append(LiveFlight(flight(partial(scattered, 0), seed=seed)).fly(rig))
        print_row(name, flown[-given.flights :], bare[-1:])
    print_row("All three", flown, bare)
    print_row("The labels as detections", labelled)
    unseen_m2 = sum(float(result["diagnostics"]["unseen_m2"]) for result in flown)
    flown_m2 = sum(result["seconds"] for result in flown) * given.speed * rig.swath_width_m
    cpu_share = np.mean([result["cpu_s"] / result["seconds"] for result in flown])
    print(f"{unseen_m2 / flown_m2:.1%} of the ground went unseen, with {cpu_share:.1f} cores busy.")


if __name__ == "__main__":
    main()
