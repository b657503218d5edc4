"""Cells of the paper's grid against parallel tempering."""

import pytest

import jaxpta
from jaxpta.inference.diagnostics import Estimate
from jaxpta.pipelines.study import WHITE_NOISE, analyse
from jaxpta.pipelines.study_paper import design
from jaxpta.simulate.design import Cell
from tests.validation.test_evidences import assert_agree

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "cell",
    [
        Cell("5 pulsars", "full", "population", 1.0, 0),
        Cell("5 pulsars", "ten brightest", "population", 0.25, 1),
        Cell("5 pulsars", "a hundredth", "isotropic", 2.0, 2),
        Cell("20 pulsars", "full", "population", 0.5, 3),
        Cell("20 pulsars", "a tenth", "isotropic", 4.0, 4),
        Cell("IPTA", "ten brightest", "population", 1.0, 5),
    ],
    ids=str,
)
def test_a_cell_agrees_with_tempering(cell):
    found = analyse(grid := design(full=True), cell)
    tempered = jaxpta.detect(grid.data(cell), 0, method="tempering", priors=WHITE_NOISE)
    assert tempered.converged
    for name in ("ln_bf_hd_curn", "ln_bf_curn_noise"):
        assert_agree(f"{cell}, {name}", Estimate(*found[name]), getattr(tempered, name))
