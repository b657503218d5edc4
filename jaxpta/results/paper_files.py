"""The files that reproduce a paper: its numbered figures, and `tables.md`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from jaxpta.running import Progress


def paper_paths(folder: Path, numbers: Sequence[int]) -> list[Path]:
    return [*(folder / f"figure-{number:02d}.png" for number in numbers), folder / "tables.md"]


def write_paper(
    paths: Sequence[Path],
    numbers: Sequence[int],
    figure: Callable[[int], Figure],
    tables: str,
    dpi: int,
    progress: Progress,
) -> None:
    """To the `paper_paths` of these `numbers`, or to drafts of them."""
    for number, path in zip(numbers, paths[:-1], strict=True):
        figure(number).savefig(path, format="png", dpi=dpi)
        progress("Figures", number / len(numbers))
    paths[-1].write_text(tables, encoding="utf-8")
