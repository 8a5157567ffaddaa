"""The papers' parts on small and camouflaged targets, over seeds. A stopped run carries on."""

import argparse
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from casa_perception.datasets.mixing import read_for_training
from casa_perception.datasets.photos import Dataset
from casa_perception.inference.openvino_backend import OpenVinoBackend
from casa_perception.network.network import FlightGraph
from casa_perception.training.checkpoint import load_network
from casa_perception.training.float_scores import score_network
from casa_perception.training.quantisation import quantised_graph
from casa_perception.training.recipe import load_recipe
from casa_perception.training.trainer import Trainer

VARIANTS = {
    "`nano`": [],
    "Without DASA": ["dasa=false"],
    "Without ACG": ["acg=false"],
    "Without HFPN-Nano": ["hfpn=false"],
    "DASA and ACG on P3 to P5": ["attended_levels=[3, 4, 5]"],
}
_BUDGET = ["crop_px=160", "quantisation_aware=false", "mosaic_share=0.3"]
_COMPOSITE_COUNT, _TIMED_RUNS = 1350, 300


def _animals_of_any_class(composites: Path) -> Dataset:
    """A short run learns to find them, but not to tell twelve classes apart."""
    data = read_for_training([composites])
    train, valid = (
        [replace(photo, class_ids=0 * photo.class_ids) for photo in split]
        for split in (data.train[:_COMPOSITE_COUNT], data.valid)
    )
    return Dataset(("animal",), train, valid)


def _map50(data: Dataset, changes: Sequence[str], run: Path) -> float:
    Trainer(data, load_recipe(changes=[*_BUDGET, *changes]), run).run(lambda *_: None)
    info, network = load_network(run / "model.safetensors")
    return score_network(network, info, data.valid).map50


def _network_ms(runs: Sequence[Path]) -> list[float]:
    """In INT8 on one core. They take turns, so that a change of the clock rate touches all."""
    backends = []
    for run in runs:
        info, network = load_network(run / "model.safetensors")
        size_px = info.geometry.input_px
        noise = np.random.default_rng(0).integers(0, 256, (*size_px, 3), np.uint8)
        graph = quantised_graph(FlightGraph(network), *size_px, [noise]).SerializeToString()
        backends.append(OpenVinoBackend(graph, threads=1))
    times_s: list[list[float]] = [[] for _ in runs]
    for _ in range(_TIMED_RUNS):
        for backend, own in zip(backends, times_s, strict=True):
            start_s = time.perf_counter()
            backend.run()
            own.append(time.perf_counter() - start_s)
    return [1000 * statistics.median(own) for own in times_s]


def with_interval(scores: Sequence[float]) -> str:
    """The mean over seeds, and Student's 95% interval of it."""
    half = stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores)
    return f"{statistics.mean(scores):.3f} ± {half:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds the data sets.")
    parser.add_argument("composites", type=Path, help="The small ones of training/pest_photos.py.")
    parser.add_argument("--seeds", type=int, choices=range(2, 11), default=3)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    given = parser.parse_args()
    weeds = read_for_training([given.data / "dock-pasture", given.data / "potato-field"])
    tasks = {
        "composites": (_animals_of_any_class(given.composites), "input_px=[320, 320]"),
        "weeds": (weeds, "input_px=[384, 384]"),
    }
    rows: dict[str, list[str]] = {title: [] for title in VARIANTS}
    for task, (data, size) in tasks.items():
        for number, (title, changes) in enumerate(VARIANTS.items()):
            scores = []
            for seed in range(given.seeds):
                own = [*changes, size, f"seed={seed}", f"epochs={given.epochs}"]
                scores.append(_map50(data, own, given.out / f"{task}-{number}-{seed}"))
                print(f"{task}, {title}, seed {seed}: {scores[-1]:.3f}", flush=True)
            rows[title].append(with_interval(scores))
    times_ms = _network_ms([given.out / f"composites-{n}-0" for n in range(len(VARIANTS))])
    print("| | Composites | Real weeds | Network (ms) |\n|---|---|---|---|")
    for (title, cells), time_ms in zip(rows.items(), times_ms, strict=True):
        print(f"| {title} | {' | '.join(cells)} | {time_ms:.1f} |")


if __name__ == "__main__":
    main()
