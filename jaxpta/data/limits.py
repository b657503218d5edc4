"""The most that readers take: far above any real array, and checked before the slow work."""

from pathlib import Path

from jaxpta.errors import InputError

MAX_TOAS = 1_000_000  # of one pulsar
MAX_ROWS = 5_000_000  # of one table of residuals


def require_size(path: Path, most_bytes: int) -> None:
    if (size := path.stat().st_size) > most_bytes:
        raise InputError(
            f"{path} is too large: {size / 1e6:,.1f} MB, where such a file may have "
            f"{most_bytes / 1e6:,g} MB."
        )


def require_few_toas(count: int, label: str) -> None:
    if count > MAX_TOAS:
        raise InputError(f"{label} has {count:,} TOAs. A pulsar may have {MAX_TOAS:,}.")
