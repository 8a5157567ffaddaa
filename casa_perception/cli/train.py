"""`casa train`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from casa_perception.cli.evaluate import score_and_report
from casa_perception.cli.export import describe
from casa_perception.cli.options import (
    Backgrounds,
    Classes,
    GroundScales,
    Images,
    Labels,
    Protect,
    Spare,
    Spray,
    data_sources,
)

# Whoever sets one of these has chosen what the run starts from.
_NETWORK_FIELDS = {"size", "dasa", "acg", "hfpn", "attended_levels", "pretrained", "start"}


def train(
    data: Annotated[
        list[Path] | None,
        typer.Argument(help="Folders of labelled photos. Their classes are joined."),
    ] = None,
    background: Backgrounds = None,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder. Default: runs/<data's name>.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            help="A shipped model or a checkpoint to fine-tune, or imagenet for none. "
            "Default: the shipped model that finds your objects best.",
        ),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(help="A name in config/recipes, or a YAML file. With --from: fine-tune."),
    ] = None,
    size: Annotated[
        str | None, typer.Option(help="nano, nano-wide, nano-detail, paper or teacher.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="Default: enough for the data.")] = None,
    batch: Annotated[int | None, typer.Option(help="Crops in each step.")] = None,
    learning_rate: float | None = None,
    input_px: Annotated[
        tuple[int, int] | None,
        typer.Option("--input", help="The network's height and width. Default: from the labels."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", help="Any value of the recipe, such as dasa=false. Repeatable."),
    ] = None,
    spray: Spray = None,
    spare: Spare = None,
    protect: Protect = None,
    ground_mm_per_px: GroundScales = None,
    images: Images = None,
    labels: Labels = None,
    classes: Classes = None,
) -> None:
    """Train a model, export it in INT8 and score it. The same command resumes a stopped run."""
    from casa_perception.datasets.mixing import read_for_training
    from casa_perception.datasets.reading import data_name
    from casa_perception.training.class_roles import AskedRoles
    from casa_perception.training.export import export
    from casa_perception.training.processes import joined
    from casa_perception.training.recipe import load_recipe
    from casa_perception.training.run import default_start, run_training
    from casa_perception.training.start_model import IMAGENET

    sources, changes = data_sources(data, images, labels, classes), changes or []
    if start == IMAGENET:
        start, recipe, changes = None, recipe or "default", [*changes, "start=null"]
    recipe_of = partial(
        load_recipe,
        changes=changes,
        size=size,
        epochs=epochs,
        batch=batch,
        learning_rate=learning_rate,
        input_px=input_px,
    )
    chosen = recipe_of(recipe or ("fine-tune" if start else "default"), start=start)
    out = out or Path("runs") / data_name(sources[0])
    photos = read_for_training(sources, background or ())
    sets_network = any(change.partition("=")[0].strip() in _NETWORK_FIELDS for change in changes)
    if not (start or recipe or size or sets_network) and (start := default_start(photos, out)):
        chosen = recipe_of("fine-tune", start=start)
    asked = AskedRoles(spray or (), spare or (), protect or ())
    with joined() as process:
        photos = run_training(photos, chosen, out, asked, process, ground_mm_per_px)
    if not process.leads:
        return
    if chosen.size == "teacher":
        print(f"To learn from it, train with --set teacher={out / 'model.safetensors'}.")
        return
    model = out / "model.onnx"
    exported = export(
        out / "model.safetensors", photos, model, asked, {}, ground_mm_per_px=ground_mm_per_px
    )
    for number, folder in enumerate(sources, 1):
        suffix = f"-{number}" if number > 1 else ""
        scores, report = out / f"scores{suffix}.json", out / f"report{suffix}.html"
        score_and_report(folder, str(model), "valid", scores, report)
        print(f"The report on {folder} is {report}.")
    print(describe(model, exported))
