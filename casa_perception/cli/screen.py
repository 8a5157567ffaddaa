"""`casa screen`."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from casa_perception.cli.options import JsonFile
from casa_perception.errors import CasaError
from casa_perception.files import write_json


def screen(
    data: Annotated[Path, typer.Argument(help="A folder of photos, labelled or not.")],
    out: Annotated[
        Path | None, typer.Option(help="Copy the folder here, without the photos that fail.")
    ] = None,
    json_file: JsonFile = None,
    max_blur: Annotated[float, typer.Option(help="From 0, sharp, to 1.")] = 0.72,
    max_noise: Annotated[float, typer.Option(help="In grey levels.")] = 12.0,
    min_contrast: Annotated[float, typer.Option(help="In grey levels.")] = 4.0,
) -> None:
    """Find blurred, noisy and featureless photos. The folder itself is never changed."""
    from concurrent.futures import ThreadPoolExecutor

    from casa_perception.datasets.photos import list_photos, read_bgr
    from casa_perception.datasets.screening import judge

    folder = data.parent if data.suffix.lower() in (".yaml", ".yml") else data
    if not (photos := list_photos(folder)):
        raise CasaError(f"{data} is not a folder with photos.")
    if out and (out.exists() or folder.resolve() in out.resolve().parents):
        raise CasaError(f"--out {out} must be a new folder outside {folder}.")

    def verdict(photo: Path) -> dict[str, object]:
        name = {"image": str(photo.relative_to(folder))}
        try:
            quality = judge(read_bgr(photo))
        except (CasaError, OSError):
            return name | {"faults": ["unreadable"]}
        return (
            name | asdict(quality) | {"faults": quality.faults(max_blur, max_noise, min_contrast)}
        )

    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(verdict, photos))
    failed = {
        photo: row["faults"] for photo, row in zip(photos, rows, strict=True) if row["faults"]
    }
    for photo, faults in failed.items():
        print(f"{photo.relative_to(folder)}: {', '.join(faults)}")  # type: ignore[arg-type]
    print(f"{len(photos) - len(failed)} of {len(photos)} photos pass.")
    if json_file:
        write_json(json_file, rows)
    if out:
        shutil.copytree(
            folder, out, ignore=lambda here, names: [n for n in names if Path(here, n) in failed]
        )
