"""The twelve figures of Cornish & Sampson (2016), and the numbers behind its claims."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxpta import sky
from jaxpta.inference.diagnostics import Estimate
from jaxpta.results.drawing import BLUE, RED, canvas
from jaxpta.results.study import FACTORS, Study
from jaxpta.results.study_plots import band, draw_map, panels, sky_figure, twins
from jaxpta.results.text import markdown_table
from jaxpta.simulate import Population, inject, ipta_errors, simulate_binned
from jaxpta.simulate.binned import WEEK
from jaxpta.simulate.maps import detected_map
from jaxpta.spectra import YEAR

FIGURES = range(1, 13)
FEW, MANY, IPTA = ARRAYS = "5 pulsars", "20 pulsars", "IPTA"
FULL, TENTH, HUNDREDTH, TEN = SKIES = "full", "a tenth", "a hundredth", "ten brightest"
_YEARS, _HEIGHT = 512 * WEEK / YEAR, 4.0
_GREEN, _PURPLE = "#2e8b57", "#7d3c98"
_MATCH = r"$\overline{M}$"


class Scrambled(NamedTuple):
    """One data set under many skies. Each row of `near` and `independent` has a sky's M-bar, and
    its ln BF against the diagonal model with that's error. The true sky is the first of `near`."""

    toa_error: float
    ln_bf_curn_noise: float
    near: list[list[float]]
    independent: list[list[float]]


class Paper(NamedTuple):
    """`scrambled` starts with the data set whose true sky has a ln BF near 12."""

    study: Study
    population: Population
    scrambled: list[Scrambled]


def _petals(paper: Paper) -> Figure:
    figure, zero = canvas(5.6, 3.6), np.zeros(1)
    brightest = paper.population.brightest(1)
    one = replace(brightest, ascension=zero, declination=zero, inclination=zero + 1.4)
    axes = figure.add_subplot(projection="mollweide")
    draw_map(axes, detected_map(one, _YEARS, 64), "Detected power of one binary, nearly edge on")
    return figure


def _spectra(paper: Paper) -> Figure:
    quiet: Any = simulate_binned(20, 1e-15, -30.0).array
    axes = (figure := canvas(height=_HEIGHT)).subplots()
    arrays: dict[str, tuple[Any, str]] = {
        "Black holes": (inject(quiet, paper.population), RED),
        "Isotropic twin": (inject(quiet, paper.population, isotropic=True), BLUE),
        "Power law, $A=10^{-15}$": (simulate_binned(20, 1e-15).array, _GREEN),
    }
    for label, (array, colour) in arrays.items():
        power = (array.coefficients**2).reshape(len(array), -1, 2).mean((0, 2)) * array.span
        axes.loglog(array.frequencies[:-1], power[:-1], color=colour, label=label, linewidth=1)
    axes.set(xlabel="Frequency (Hz)", ylabel="Mean PSD of 20 pulsars (s$^2$/Hz)")
    axes.legend(frameon=False)
    return figure


def _against_diagonal(paper: Paper) -> Figure:
    figure, grid = panels([(MANY, name) for name in SKIES], 2, "ln BF against noise")
    for axes, name in zip(grid, SKIES, strict=True):
        table = paper.study.table.sel(array=MANY, sky=name, kind="population")
        band(axes, table.ln_bf_hd_noise, RED, "Hellings-Downs")
        band(axes, table.ln_bf_curn_noise, _GREEN, "Diagonal")
    grid[0].legend(frameon=False)
    return figure


def _matches(paper: Paper) -> Figure:
    axes = (figure := canvas(height=_HEIGHT)).subplots()
    scrambled = jax.vmap(lambda key: sky.hellings_downs(sky.random_positions(key, 20)))
    patterns = jax.jit(scrambled)(jax.random.split(jax.random.key(0), 20_001))
    for measure, colour, label in [(sky.match, BLUE, "$M$"), (sky.cross_match, RED, _MATCH)]:
        found = jax.jit(jax.vmap(measure, (0, None)))(patterns[1:], patterns[0])
        axes.hist(np.asarray(found), 140, range=(-0.4, 1), color=colour, label=label)
    axes.set(xlabel="Match with the true sky", ylabel="Scrambles of 20 pulsars")
    axes.legend(frameon=False)
    return figure


def _against_match(paper: Paper) -> Figure:
    grid = (figure := canvas(9, 3.8)).subplots(1, len(paper.scrambled))
    for axes, run in zip(grid, paper.scrambled, strict=True):
        match, ln_bf, error = np.transpose(run.near)
        style = {"yerr": error, "fmt": "o", "markersize": 3}
        axes.errorbar(match, ln_bf + run.ln_bf_curn_noise, c=_GREEN, label="Against noise", **style)
        axes.errorbar(match, ln_bf, c=_PURPLE, label="Against the diagonal model", **style)
        axes.axhline(0, color="0.6", linewidth=0.8)
        axes.set(xlabel=_MATCH, ylabel="ln BF", title=f"{run.toa_error * 1e9:.0f} ns")
    grid[0].legend(frameon=False)
    return figure


def _independent(paper: Paper) -> Figure:
    run, axes = paper.scrambled[0], (figure := canvas(height=_HEIGHT)).subplots()
    label = f"{len(run.independent)} independent skies"
    axes.hist([row[1] for row in run.independent], 8, color=_PURPLE, label=label)
    axes.axvline(run.near[0][1], color=RED, label="The true sky")
    axes.set(xlabel="ln BF against the diagonal model", ylabel="Skies", ymargin=0.3)
    axes.autoscale_view()
    axes.legend(frameon=False, loc="upper left")
    return figure


def figure(number: int, paper: Paper) -> Figure:
    """The paper's figure of this number."""
    grids = {
        4: ("ln_bf_hd_noise", MANY, [FULL], 1),
        5: ("ln_bf_hd_noise", MANY, [TENTH, HUNDREDTH, TEN], 3),
        6: ("ln_bf_hd_noise", FEW, [FULL, TEN], 2),
        7: ("ln_bf_hd_noise", IPTA, [FULL, TEN], 2),
        9: ("ln_bf_hd_curn", MANY, list(SKIES), 2),
    }
    if number in grids:
        name, array, skies, columns = grids[number]
        return twins(paper.study, name, [(array, each) for each in skies], columns)
    if number == 1:
        return sky_figure(paper.population, _YEARS)
    others = {2: _petals, 3: _spectra, 8: _against_diagonal, 10: _matches, 11: _against_match}
    return (others | {12: _independent})[number](paper)


def tables(paper: Paper) -> str:
    """Markdown. Each ± is a standard error over the realisations."""
    study, names = paper.study, ["ln_bf_hd_noise", "ln_bf_hd_curn"]
    gains = [[*pair, *(str(study.gain(*pair, n)) for n in names)] for pair in study.pairs]

    def mean(values: np.ndarray) -> str:
        return str(Estimate(values.mean(), values.std(ddof=1) / np.sqrt(len(values))))

    full = study.table.sel(sky=FULL, kind="population")
    levels = [
        [array, FACTORS[name], *map(mean, full[name].sel(array=array).values)]
        for name in names
        for array in ARRAYS
    ]
    fits = []
    for run in paper.scrambled:
        match, ln_bf, _ = np.transpose(run.near)
        line = np.polyfit(match, ln_bf, 1)
        scatter, correlation = np.std(ln_bf - np.polyval(line, match)), np.corrcoef(match, ln_bf)
        numbers = run.toa_error * 1e9, ln_bf[0], *line, scatter, correlation[0, 1]
        fits.append([f"{number:.2f}" for number in numbers])
    found = np.transpose(paper.scrambled[0].independent)[1]
    spread = [f"{value:.2f}" for value in np.quantile(found, [0, 0.5, 1])]
    sizes = [(ipta_errors().min() / ipta_errors()) ** power for power in (1, 2)]
    parts = [
        ("Population less twin", ["Array", "Sky", *(FACTORS[n] for n in names)], gains),
        (
            "The full population",
            ["Array", "", *(f"Noise x {n:g}" for n in full.noise.values)],
            levels,
        ),
        (
            "N_eff of the IPTA",
            ["Weights 1/sigma", "1/sigma^2"],
            [[f"{s.sum():.2f}" for s in sizes]],
        ),
        ("ln BF(HD/CURN) against M-bar", ["ns", "True sky", "Slope", "At 0", "Scatter", "r"], fits),
        (
            "Independent skies",
            ["Count", "Lowest", "Median", "Highest"],
            [[str(len(found)), *spread]],
        ),
    ]
    opening = f"The full sky is like {paper.population}.\n"
    return "\n".join([opening, *(markdown_table(*part) for part in parts)])
