"""A flight's summary for people: a few lines of text, and one self-contained HTML page."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from casa_perception.files import replacing


def _percent(share: float | None) -> str:
    return "none" if share is None else f"{share:.1%}"


def headlines(summary: dict[str, Any]) -> dict[str, str]:
    lines = {}
    if "hit_rate" in summary:
        lines["Targets hit"] = (
            f"{summary['hits']} of {summary['targets']} ({_percent(summary['hit_rate'])})"
        )
        lines["Chemical saved"] = _percent(summary["chemical_saved"])
        lines["Double-dosed"] = _percent(summary["double_dosed"])
        lines["Protected hits"] = str(summary["protected_hits"])
    if "confirmed" in summary:
        lines["Confirmed tracks"] = str(sum(summary["confirmed"].values()))
        lines["Sprayed"] = f"{summary['litres']:.3f} L"
        lines["Held"] = f"{sum(summary['held_s'].values()):.1f} s of {summary['seconds']:.1f} s"
    return lines


def summary_text(summary: dict[str, Any]) -> str:
    lines = headlines(summary)
    for title, key, unit in (("Held for", "held_s", " s"), ("Missed because", "misses", "")):
        if parts := [
            f"{name} {amount}{unit}" for name, amount in summary.get(key, {}).items() if amount
        ]:
            lines[title] = ", ".join(parts)
    if summary.get("bag_was_cut"):
        lines["Bag cut short"] = f"what is whole ends after {summary['seconds']:.1f} s"
    return "\n".join(f"{title + ':':<18}{value}" for title, value in lines.items())


def write_report(
    path: Path,
    title: str,
    summary: dict[str, Any],
    figures: dict[str, bytes],
    samples: Sequence[tuple[float, bytes]] = (),
    hold_details: dict[str, str] | None = None,
) -> None:
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = environment.get_template("report.html").render(
        title=title,
        summary=summary,
        headlines=headlines(summary),
        figures=figures,
        samples=samples,
        hold_details=hold_details,
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
