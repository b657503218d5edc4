"""Ladders of inverse temperatures. Each falls from 1 to exactly 0, so no evidence is left out."""

import math
from typing import NamedTuple

import numpy as np

MAX_RUNGS = 1024
# Round trips are cheapest near half; a little less leaves a margin for a poor estimate.
_REJECTION = 0.4
_LOST_CONTACT = 0.01


class Equalised(NamedTuple):
    """Equal rejection between all neighbours (Syed et al. 2022), with as many rungs as that takes.

    `floor` is the inverse temperature below which the likelihood hardly changes the prior.
    """

    floor: float

    def first(self) -> np.ndarray:
        count = 4 if self.floor > 0.02 else 8 if self.floor > 1e-3 else 16
        return np.append(np.geomspace(1, self.floor, count - 1), 0.0)

    def refined(self, betas: np.ndarray, swap_rates: np.ndarray) -> np.ndarray:
        barrier = np.append(0.0, np.cumsum(np.maximum(1 - swap_rates, 1e-3)))
        # In steps, since each new number of rungs is compiled anew.
        wanted = barrier[-1] / _REJECTION
        count = np.clip(8 * math.ceil(wanted / 8) if wanted > 4 else 4, len(betas), MAX_RUNGS)
        levels = np.linspace(0, barrier[-1], count)
        spaced = self.floor * np.sinh(np.interp(levels, barrier, np.arcsinh(betas / self.floor)))
        return np.concatenate([[1.0], spaced[1:-1], [0.0]])


class CornishSampson(NamedTuple):
    """Cornish & Sampson's (2016): 50 temperatures from 1 to 1e6, and three more wherever swaps
    fall under 1%. Theirs stops there; this goes on to the prior, at two rungs a decade."""

    floor: float

    def first(self) -> np.ndarray:
        beyond = 10 ** np.arange(-6.5, math.log10(self.floor) - 0.5, -0.5)
        return np.concatenate([np.geomspace(1, 1e-6, 50), beyond, [0.0]])

    def refined(self, betas: np.ndarray, swap_rates: np.ndarray) -> np.ndarray:
        gaps = np.flatnonzero(swap_rates < _LOST_CONTACT)[: (MAX_RUNGS - len(betas)) // 3]
        added = [
            1 / np.linspace(1 / betas[i], 1 / max(betas[i + 1], betas[i] / 100), 5)[1:-1]
            for i in gaps
        ]
        return np.sort(np.concatenate([betas, *added]))[::-1]


Ladder = Equalised | CornishSampson
LADDERS: dict[str, type[Ladder]] = {"equalised": Equalised, "cornish-sampson": CornishSampson}
