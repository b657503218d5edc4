"""Other explanations of the correlations, against dense Gaussians summed over the priors."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from pyarrow import feather

import jaxpta
from jaxpta.data import ephemeris
from jaxpta.inference.delays import SharedDelay
from jaxpta.results.detection import CHECKS
from jaxpta.spectra import DAY, YEAR
from tests import oracles
from tests.builders import typical_values

BINS, RANGE = 3, (-16.0, -13.0)


class Dense:
    def __init__(self, array):
        self.small = small = jaxpta.compress(array, BINS, with_ephemeris=True)
        self.fourier = scipy.linalg.block_diag(*small.basis[..., : 2 * BINS])
        self.ephemeris = np.concatenate(small.basis[..., 2 * BINS :])
        count, positions = len(small), small.positions
        self.patterns = {"hd": oracles.hellings_downs(positions), "curn": np.eye(count)}
        self.patterns |= {"monopole": np.ones((count, count)), "dipole": positions @ positions.T}

    def __call__(self, *terms, with_ephemeris=False):
        """Each term is a pattern or a matrix, an amplitude and a slope."""
        prior = sum(
            np.kron(
                self.patterns.get(p) if isinstance(p, str) else p,
                np.diag(oracles.variances(a, g, BINS, self.small.span)),
            )
            for p, a, g in terms
        )
        covariance = np.eye(len(self.fourier)) + self.fourier @ prior @ self.fourier.T
        covariance += with_ephemeris * self.ephemeris @ self.ephemeris.T
        return oracles.log_normal(self.small.data.ravel(), covariance)


@pytest.mark.parametrize("base", ["noise", "hd"])
@pytest.mark.parametrize("kind", ["dipole", "ephemeris"])
def test_a_shared_delay_equals_the_dense_gaussian(kind, base):
    array = jaxpta.simulate_array(pulsars=5, years=12, log10_A=-14.3, seed=1).array
    dense, values = Dense(array), typical_values(array.names)
    process = jaxpta.Process("hd", BINS, jaxpta.PowerLaw(values["gw_gamma"]))
    model = jaxpta.Model(dense.small, [process], BINS, {"gw_log10_A": RANGE})
    terms = [
        (np.diag(row), values[f"{name}_red_noise_log10_A"], values[f"{name}_red_noise_gamma"])
        for name, row in zip(array.names, np.eye(5), strict=True)
    ]
    terms += [("hd", values["gw_log10_A"], values["gw_gamma"])] * (base == "hd")
    if kind == "ephemeris":
        delay, exact = SharedDelay.ephemeris(model, dense.small), dense(*terms, with_ephemeris=True)
    else:
        delay = SharedDelay.power_law(model, dense.small, array.positions)
        nodes, weights = oracles.gauss_legendre(*RANGE, 40)
        exact = scipy.special.logsumexp(
            weights + [dense(*terms, (kind, a, values["gw_gamma"])) for a in nodes]
        )
    point, nothing = model.space.complete(model.parameters(values)), np.zeros(delay.shapes.shape[1])
    ratio, mean = delay(point, base, nothing)
    assert ratio == pytest.approx(exact - dense(*terms), abs=1e-4)
    dense.small = replace(dense.small, data=dense.small.data - delay.signal(mean))
    assert delay(point, base, mean)[0] == pytest.approx(exact - dense(*terms), abs=1e-4)


@pytest.mark.parametrize("correlation", ["hd", pytest.param("monopole", marks=pytest.mark.slow)])
def test_every_check_equals_quadrature(correlation, tmp_path):
    """Under a loud monopole, the other models' draws are far off, so new ones are made."""
    array = jaxpta.simulate_array(4, 12, -14.6, correlation=correlation, seed=5).array
    priors = {"gw_log10_A": RANGE, "red_noise_log10_A": -19, "red_noise_gamma": 3}
    priors |= {"SIM1_red_noise_log10_A": (-15.0, -13.0), "SIM1_red_noise_gamma": 13 / 3}
    priors |= {f"SIM{i}_red_noise_log10_A": -13.8 for i in (0, 3)}
    options = {"common_bins": BINS, "red_bins": BINS, "gamma": "13/3", "priors": priors}
    result = jaxpta.detect(array, 0, checks=True, upper_limit=False, **options)
    assert result.converged
    dense, fixed = Dense(array), (np.diag([1.0, 0, 0, 1]), -13.8, 3)

    def evidence(*patterns, **options):
        rules = [
            oracles.gauss_legendre(-15, -13, 10),
            *[oracles.gauss_legendre(*RANGE, 24)] * len(patterns),
        ]
        kinds, terms = (np.diag([0, 1.0, 0, 0]), *patterns), []
        for at in np.ndindex(*(len(nodes) for nodes, _ in rules)):
            nodes, weights = np.array([np.array(r)[:, i] for r, i in zip(rules, at, strict=True)]).T
            own = [(kind, node, 13 / 3) for kind, node in zip(kinds, nodes, strict=True)]
            terms.append(weights.sum() + dense(fixed, *own, **options))
        return scipy.special.logsumexp(terms)

    hd, moved = evidence("hd"), evidence("hd", with_ephemeris=True)
    exact = {f"hd_{kind}": hd - evidence(kind) for kind in ("monopole", "dipole")}
    exact |= {f"hd_plus_{k}": evidence("hd", k) - hd for k in ("monopole", "dipole", "curn")}
    exact["hd_plus_ephemeris"] = moved - hd
    exact["hd_curn_with_ephemeris"] = moved - evidence("curn", with_ephemeris=True)
    assert result.checks.keys() == exact.keys() == CHECKS.keys()
    for name, (value, error) in result.checks.items():
        assert value == pytest.approx(exact[name], abs=4 * error + 0.02), name
    result.save(tmp_path)
    opened = jaxpta.open_result(tmp_path)
    assert opened.checks == result.checks
    assert opened.summary()["ln_bf_hd_dipole_error"] == result.checks["hd_dipole"].error


def test_the_planets_are_where_a_release_has_them(shared):
    table = feather.read_table(shared / "data/epta_dr2/J1909-3744.feather")
    theirs = np.array([[table[f"planetssb_{p}_{x}"] for x in range(3)] for p in range(4, 8)]).mT
    offsets = ephemeris.giant_planets(table["toas"].to_numpy()) - theirs
    assert (np.linalg.norm(offsets, axis=-1) < 0.01 * np.linalg.norm(theirs, axis=-1)).all()


def test_the_orbit_errors_solve_keplers_problem_and_are_100_km():
    """A small change of an orbit obeys the equation of motion, linearised about that orbit."""
    step, toas = 5 * DAY, 55000 * DAY + np.arange(0, 12 * YEAR, 5 * DAY)
    columns = [ephemeris.ephemeris_columns(toas, axis, toas.mean())[:, 4:] for axis in np.eye(3)]
    shifts, r = np.stack(columns, axis=-1) / 9.5479e-4, ephemeris.giant_planets(toas)[0][:, None]
    length = np.linalg.norm(r, axis=-1, keepdims=True)
    tide = 4.93e-6 * (3 * r * (r * shifts).sum(-1, keepdims=True) / length**2 - shifts) / length**3
    assert (
        np.abs(np.diff(shifts, 2, axis=0) / step**2 - tide[1:-1]).max() < 0.01 * np.abs(tide).max()
    )
    sizes = np.sqrt((shifts**2).sum(-1).mean(0)) * 299_792.458
    assert ((sizes > 60) & (sizes < 300)).all()
    assert np.linalg.cond(shifts.swapaxes(0, 1).reshape(6, -1)) < 10
