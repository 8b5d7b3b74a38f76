"""Reads EVALWEB_LEASE_S. The settings import it, so it imports nothing of Django."""

from runners.failures import InputError

USUAL_S, SHORTEST_S, LONGEST_S = 30.0, 2.0, 3600.0


def read_lease(text: str | None) -> float:
    try:
        seconds = USUAL_S if text is None else float(text)
    except ValueError:
        seconds = 0
    if not SHORTEST_S <= seconds <= LONGEST_S:
        raise InputError(
            f"EVALWEB_LEASE_S must be a number of seconds from {SHORTEST_S:g} to {LONGEST_S:g}. "
            f"Correct it, or unset it for {USUAL_S:g}."
        )
    return seconds
