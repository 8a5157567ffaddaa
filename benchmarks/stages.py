"""What `casa benchmark` measures, as numbers."""

import subprocess
from pathlib import Path


def stage_medians_ms(model: str | Path = "leaf-spot", runs: int = 200) -> dict[str, float]:
    command = ["casa", "benchmark", "--backend", "openvino", "--model", model, "--runs", str(runs)]
    rows = subprocess.check_output(command, text=True).splitlines()[2:]
    return {stage: float(median_ms) for stage, median_ms, _ in map(str.split, rows)}
