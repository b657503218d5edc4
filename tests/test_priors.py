import numpy as np
import pytest
import scipy.stats

from jaxpta import InputError
from jaxpta.priors import Fixed, JointPrior, LinearExp, Normal, Uniform, as_prior

LN10 = np.log(10)
PAIRS = [
    (Normal(4.0, 0.5, 3.5, 6.0), scipy.stats.truncnorm(-1, 4, 4.0, 0.5), 1),
    (Uniform(-3.0, 2.0), scipy.stats.uniform(-3, 5), 1),
    (LinearExp(-16.0, -14.0), scipy.stats.truncexpon(2 * LN10, 14, 1 / LN10), -1),
    (Normal(1.0, 2.0), scipy.stats.norm(1, 2), 1),
]


def test_joint_prior_equals_scipy():
    priors = [prior for prior, *_ in PAIRS] + [Fixed(7.0)]
    joint, scores = JointPrior.of(priors), np.array([0.3, -1.2, 0.8, 2.0, 1.0])
    expected = [
        sign * reference.ppf(scipy.stats.norm.cdf(sign * score))
        for (_, reference, sign), score in zip(PAIRS, scores, strict=False)
    ]
    values = joint.from_normal(scores)
    np.testing.assert_allclose(values, [*expected, 7.0])
    density = sum(ref.logpdf(sign * x) for (_, ref, sign), x in zip(PAIRS, expected, strict=True))
    assert joint.log_density(values) == pytest.approx(density)
    assert joint.log_density(values.at[1].set(2.1)) == -np.inf
    assert joint.unstack() == priors
    np.testing.assert_allclose(joint.to_normal(values), [*scores[:-1], 0.0])


@pytest.mark.parametrize(
    "given", [(2, 1), (0, np.inf), np.nan, "12", (1, 2, 3), None, Normal(0, -1)]
)
def test_a_bad_prior_is_refused_by_name(given):
    with pytest.raises(InputError, match="gw_gamma"):
        as_prior("gw_gamma", given)
