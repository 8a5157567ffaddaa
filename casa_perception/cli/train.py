"""`casa train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from casa_perception.cli.export import export
from casa_perception.cli.options import Protect
from casa_perception.errors import CasaError


def train(
    data: Annotated[Path, typer.Argument(help="A YOLO folder, or its data.yaml.")],
    out: Annotated[
        Path | None, typer.Option(help="The run's folder. Default: runs/<data's name>.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", help="Fine-tune a shipped model, or a checkpoint.")
    ] = None,
    size: Literal["nano", "paper"] = "nano",
    epochs: int = 100,
    batch: Annotated[int, typer.Option(help="Crops in each step.")] = 12,
    learning_rate: float = 2e-3,
    input_px: Annotated[
        tuple[int, int], typer.Option("--input", help="The network's height and width.")
    ] = (384, 640),
    crop_px: Annotated[int, typer.Option("--crop", help="The side of a training crop.")] = 256,
    losses: Annotated[
        Literal["casa", "pod"], typer.Option(help="casa: SIoU and Varifocal. pod: CIoU and focal.")
    ] = "casa",
    rendered: Annotated[
        int, typer.Option(min=0, help="Mix in this many views of rendered canopy with leaf spots.")
    ] = 0,
    pretrained: Annotated[bool, typer.Option(help="Start the backbone from ImageNet.")] = True,
    protect: Protect = None,
    seed: int = 0,
) -> None:
    """Train a model and export it in INT8. The same command resumes a stopped run."""
    from rich.progress import Progress, TextColumn

    from casa_perception.config import validated
    from casa_perception.datasets.mixing import read_for_training
    from casa_perception.simulation.training_photos import write_training_photos
    from casa_perception.training.export import protected_classes
    from casa_perception.training.recipe import Recipe
    from casa_perception.training.trainer import Trainer

    recipe = validated(
        Recipe,
        {
            "size": size,
            "start": start,
            "pretrained": pretrained,
            "input_height_px": input_px[0],
            "input_width_px": input_px[1],
            "crop_px": crop_px,
            "epochs": epochs,
            "batch": batch,
            "learning_rate": learning_rate,
            "losses": losses,
            "seed": seed,
        },
    )
    out = out or Path("runs") / (data if data.is_dir() else data.parent).resolve().name
    folders = [data]
    photos = read_for_training(folders)
    protected_classes(photos.class_names, protect or [])  # A misspelling must not cost a run.
    if rendered:
        if len(photos.class_names) > 1:
            raise CasaError("--rendered paints leaf spots, so it suits data with one class only.")
        folders.append(out / f"rendered-{rendered}")
        if not (folders[1] / "classes.txt").exists():
            write_training_photos(folders[1], photos.class_names[0], rendered)
        photos = read_for_training(folders)
    print(
        f"{len(photos.train)} training and {len(photos.valid)} validation photos of "
        f"{', '.join(photos.class_names)}. Saving to {out}."
    )
    trainer = Trainer(photos, recipe, out)
    per_epoch = trainer.batches.steps_per_epoch
    with Progress(
        *Progress.get_default_columns(), TextColumn("loss {task.fields[loss]:.2f}")
    ) as bar:
        done = trainer.info.epochs_done * per_epoch
        task = bar.add_task("Training", total=len(trainer.batches), completed=done, loss=0)

        def show(steps: int, loss: float, map50: float | None) -> None:
            bar.update(task, completed=steps, loss=loss)
            if map50 is not None:
                print(
                    f"epoch {steps // per_epoch}/{epochs}: validation mAP50 {map50:.3f}", flush=True
                )

        trainer.run(show)
    export(trainer.best_path, folders, out / "model.onnx", protect)
