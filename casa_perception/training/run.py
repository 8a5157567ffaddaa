"""A training run from start to end, as the terminal shows it."""

from collections.abc import Sequence
from pathlib import Path

from rich.progress import Progress, TextColumn

from casa_perception.datasets import audit
from casa_perception.datasets.mixing import read_for_training
from casa_perception.errors import CasaError
from casa_perception.simulation.training_photos import write_training_photos
from casa_perception.training.export import protected_classes
from casa_perception.training.processes import Process
from casa_perception.training.recipe import Recipe
from casa_perception.training.trainer import Trainer


def _rendered_folder(out: Path, class_names: Sequence[str], count: int) -> Path:
    if len(class_names) > 1:
        raise CasaError("`rendered` paints leaf spots, so it suits data with one class only.")
    folder = out / f"rendered-{count}"
    if not (folder / "classes.txt").exists():
        write_training_photos(folder, class_names[0], count)
    return folder


def _train(trainer: Trainer) -> None:
    per_epoch, epochs = trainer.batches.steps_per_epoch, trainer.batches.epochs
    geometry = trainer.info.geometry
    tiles = f", on tiles of photos scaled by {geometry.tile_zoom}" if geometry.tile_zoom else ""
    print(f"{epochs} epochs for an input of {'×'.join(map(str, geometry.input_px))}{tiles}.")
    columns = *Progress.get_default_columns(), TextColumn("loss {task.fields[loss]:.2f}")
    with Progress(*columns) as bar:
        done = trainer.info.epochs_done * per_epoch
        task = bar.add_task("Training", total=len(trainer.batches), completed=done, loss=0)

        def show(steps: int, loss: float, map50: float | None) -> None:
            bar.update(task, completed=steps, loss=loss)
            if map50 is not None:
                epoch = steps // per_epoch
                print(f"epoch {epoch}/{epochs}: validation mAP50 {map50:.3f}", flush=True)

        trainer.run(show)


def run_training(
    data: Path, recipe: Recipe, out: Path, protect: Sequence[str], process: Process
) -> list[Path]:
    """Returns the folders that were trained on."""
    folders, photos = [data], read_for_training([data])
    protected_classes(photos.class_names, protect)  # A misspelling must not cost a run.
    if process.leads:
        warnings = [f"warning: {problem}" for problem in audit.problems(photos)]
        print(audit.contents(photos), *warnings, f"Saving to {out}.", sep="\n")
    if recipe.rendered:
        folders.append(_rendered_folder(out, photos.class_names, recipe.rendered))
        photos = read_for_training(folders)
    trainer = Trainer(photos, recipe, out, process)
    if process.leads:
        _train(trainer)
    else:
        trainer.run(lambda *_: None)
    return folders
