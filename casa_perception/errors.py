"""The one exception for input that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches

NEEDS_OPERATOR = 2
"""A node's exit status after a CasaError: starting it again would not help."""


class CasaError(Exception):
    """A bad frame, file or setting. The message names the cause and is shown as it is."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> CasaError:
    """The error for a misspelt name, suggesting the nearest that exists."""
    choices = sorted(known)
    nearest = get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Known: {', '.join(choices)}."
    return CasaError(f"Unknown {kind} '{name}'. {hint}")
