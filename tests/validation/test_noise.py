"""Noise fits of NANOGrav pulsars, against the release's values and enterprise's likelihood."""

import json

import numpy as np
import pytest
import scipy.optimize

import jaxpta
from benchmarks.peers import enterprise_noise
from jaxpta.likelihood.noise import noise_likelihood
from jaxpta.likelihood.noise_model import NoiseModel
from jaxpta.running import single_threaded_blas

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name", ["J0557+1551", "J1012-4235", "J1453+1902", "J2017+0603", "B1953+29"]
)
@single_threaded_blas()
def test_the_release_is_covered_and_fits_no_better(shared, tmp_path, name):
    pytest.importorskip("enterprise")
    (file,) = (shared / "data/ng15").glob(f"*{name}*.feather")
    array = jaxpta.load(file)
    fit = jaxpta.fit_noise(array)
    assert fit.converged
    fit.save(tmp_path)
    ours, pta = (
        json.loads((tmp_path / "noise.json").read_text()),
        enterprise_noise(file, array.span),
    )
    red = [f"{name}_red_noise_log10_A", f"{name}_red_noise_gamma"]
    release = {key: array[0].noise[key] for key in pta.param_names if key not in red}
    draws = fit.pulsars[name].posterior.samples()
    levels = np.array([(draws[key] < value).mean() for key, value in release.items()])

    def misfit(values):
        return -pta.get_lnlikelihood(release | dict(zip(red, values, strict=True)))

    grid = [(a, gamma) for a in np.arange(-17, -11.9, 0.5) for gamma in (0.1, 2, 4, 6.9)]
    theirs = -min(
        scipy.optimize.minimize(
            misfit, start, method="Nelder-Mead", bounds=[(-20, -11), (0, 7)]
        ).fun
        for start in [*sorted(grid, key=misfit)[:2], [ours[key] for key in red]]
    )
    gain = pta.get_lnlikelihood(ours) - theirs

    likelihood = noise_likelihood(NoiseModel.of(array, 0, 30, True), array[0])
    differences = [
        likelihood(x) - pta.get_lnlikelihood(dict(zip(draws, x, strict=True)))
        for x in fit.pulsars[name].posterior.draws[0, :100:10]
    ]
    print(
        f"\n{name}: {len(levels)} white values at levels {levels.min():.3f} to {levels.max():.3f}, "
        f"{(abs(levels - 0.5) < 0.45).sum()} in the central 90%; ln L higher by {gain:.2f}, and "
        f"equal to enterprise's to {np.ptp(differences):.4f}; {fit.seconds:.0f} s, "
        f"{fit.diagnostics}"
    )
    assert np.abs(levels - 0.5).max() < 0.495
    assert gain >= 0
    assert np.ptp(differences) < 0.02
