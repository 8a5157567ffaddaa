"""`casa train`."""

from pathlib import Path
from typing import Annotated

import typer

from casa_perception.cli.evaluate import evaluate
from casa_perception.cli.export import export
from casa_perception.cli.options import Data, Protect


def train(
    data: Data,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder. Default: runs/<data's name>.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", help="Fine-tune a shipped model, or a checkpoint.")
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(help="A name in config/recipes, or a YAML file. With --from: fine-tune."),
    ] = None,
    size: Annotated[str | None, typer.Option(help="nano, nano-wide or paper.")] = None,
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
    protect: Protect = None,
) -> None:
    """Train a model, export it in INT8 and score it. The same command resumes a stopped run."""
    from casa_perception.training.processes import joined
    from casa_perception.training.recipe import load_recipe
    from casa_perception.training.run import run_training

    chosen = load_recipe(
        recipe or ("fine-tune" if start else "default"),
        changes or (),
        start=start,
        size=size,
        epochs=epochs,
        batch=batch,
        learning_rate=learning_rate,
        input_px=input_px,
    )
    out = out or Path("runs") / (data if data.is_dir() else data.parent).resolve().name
    with joined() as process:
        folders = run_training(data, chosen, out, protect or [], process)
    if process.leads:
        model, report = out / "model.onnx", out / "report.html"
        export(out / "model.safetensors", folders, model, protect)
        evaluate(data, str(model), "valid", out / "scores.json", report, backend="openvino")
        print(f"The report is {report}.")
