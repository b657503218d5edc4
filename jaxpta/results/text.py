"""Results as text for the terminal, and as plain data for JSON."""

import math
from collections.abc import Sequence
from typing import Any


def describe(heading: str, problems: Sequence[str], rows: Sequence[tuple[str, str]]) -> str:
    lines, width = [heading], 2 + max(len(label) for label, _ in rows)
    if problems:
        lines += ["NOT CONVERGED: do not use these figures.", *(f"  - {p}" for p in problems)]
    return "\n".join(lines + [f"  {label:<{width}}{text}" for label, text in rows])


def plain(value: Any) -> Any:
    """Lists in place of tuples, and None for a number that could not be computed."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
