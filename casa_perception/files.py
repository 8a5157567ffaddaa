"""Reading and writing files so that a failure names the file and loses nothing."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from casa_perception.errors import CasaError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise CasaError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise CasaError(f"Cannot read {path}: {error.strerror}.") from error


def parse_yaml(text: str, source: str) -> dict[Any, Any]:
    try:
        content = YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        raise CasaError(f"{source} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise CasaError(f"{source} should hold names with their values.")
    return content


def read_yaml(path: Path) -> dict[Any, Any]:
    return parse_yaml(read_text(path), str(path))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` once it is whole, so a kill leaves the old file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "casa_perception"
