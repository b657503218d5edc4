"""What each pulsar adds to the Bayes factor: ln BF, less ln BF with that pulsar uncorrelated."""

from typing import NamedTuple

import numpy as np

from jaxpta.devices import replicated
from jaxpta.inference.diagnostics import log_mean, tail_error
from jaxpta.inference.ratios import PROBES, Ratios, every_pair
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood.modes import Template
from jaxpta.significance.sweep import chunk_size

# At this many draws, accurate determinants fit each pulsar's multiple of its part of `tr M^2`.
_CHECKS = 8


class Contributions(NamedTuple):
    """One for each pulsar. They do not add up to ln BF, since each pair counts twice."""

    ln_bf: np.ndarray
    error: np.ndarray


def contributions(whiten: Whitener, draws: np.ndarray, effective: float) -> Contributions:
    """From `draws` of the correlated model, taken out of a sample of this `effective` size."""
    cross = np.asarray(whiten.model.cross[0])
    ratios = Ratios.calibrate(whiten, draws[:PROBES], Template(np.array([cross] * PROBES)))

    def changes(kept: np.ndarray) -> list[np.ndarray]:
        crosses = np.concatenate([[cross], cross * kept[:, None] * kept[:, :, None]])
        skies, rows = replicated(Template(crosses), len(crosses)), np.arange(len(crosses))
        wanted = (every_pair(np.arange(count), rows) for count in (len(draws), _CHECKS))
        (gains, traces), (log_dets, _) = ratios.table(draws, skies, *wanted)
        tables = (part.reshape(-1, len(rows)).T for part in (gains, traces, log_dets))
        return [table[1:] - table[0] for table in tables]

    chunks = np.array_split(1 - np.eye(len(cross)), -(-len(cross) // chunk_size(len(cross))))
    gains, traces, accurate = map(np.concatenate, zip(*map(changes, chunks), strict=True))
    known = traces[:, :_CHECKS]
    fitted = traces * ((accurate.sum(-1) + 5e-10) / (known.sum(-1) - 1e-9))[:, None]
    misfits = (accurate - fitted[:, :_CHECKS]).std(-1, ddof=1) / 2 / np.sqrt(_CHECKS)
    rows = []
    for log_weights, misfit in zip((gains - fitted) / 2, misfits, strict=True):
        value, relative = log_mean(log_weights)
        sampling = relative.std(ddof=1) * np.sqrt(1 / len(draws) + 1 / effective)
        errors = sampling, misfit, tail_error(log_weights), ratios.error
        rows.append((-value, np.linalg.norm(errors)))
    return Contributions(*np.array(rows).T)
