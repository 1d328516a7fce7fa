"""The errors that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave cannot be used. The command line prints it and exits with 2."""


class TrainingError(RuntimeError):
    """Training broke down on input that looked sound. The command line prints it and exits with 1."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or else all of them."""
    by_lower = {choice.lower(): choice for choice in known}
    near = get_close_matches(name.lower(), by_lower, n=1)
    return f"Did you mean '{by_lower[near[0]]}'?" if near else f"Choose from: {', '.join(by_lower.values())}."
