"""The tail of a generalised chi-squared variable, to a small relative error however far out."""

import numpy as np
import scipy.optimize

# The contour is a hyperbola at 60 degrees: any steeper than 45 keeps the Gaussian part falling.
_BEND, _STEP, _POINTS, _MOST_POINTS = np.tan(np.pi / 6), 0.1, 40, 800
# In standard deviations. The tail beyond is far below the smallest float.
_FARTHEST = 2000.0


def ln_survival(value: float, weights: np.ndarray, variance: float = 0.0) -> float:
    """ln P(Q > value), for `Q = sum(weights * z^2)` plus a normal variable of this `variance`.

    It inverts the moment generating function along a contour through the saddle point, where the
    integrand neither oscillates nor cancels.
    """
    if not (scale := np.sqrt(2 * weights @ weights + variance)) > 0:
        return 0.0 if value <= 0 else -np.inf
    doubled, variance = 2 * weights / scale, variance / scale**2
    mean = doubled.sum() / 2
    value = float(np.clip(value / scale, mean - _FARTHEST, mean + _FARTHEST))
    # Work on the smaller tail, as the upper one.
    if below := value < mean:
        doubled, value = -doubled, -value

    def slope(s: float) -> float:
        return (doubled / (1 - doubled * s)).sum() / 2 + variance * s - value - 1 / s

    def exponent(s: np.ndarray) -> np.ndarray:
        factors = 1 - np.outer(s, doubled)
        logs = np.log(np.abs(factors)).sum(-1) + 1j * np.angle(factors).sum(-1)
        return variance * s**2 / 2 - s * value - logs / 2 - np.log(s)

    edge = (1 - 1e-12) / max(doubled.max(initial=0.0), 1e-12)
    if slope(edge) < 0:  # the value lies beyond all that Q can be
        return 0.0 if below else -np.inf
    saddle = scipy.optimize.brentq(slope, 1e-12, edge, xtol=1e-14, maxiter=500)
    width = (((doubled / (1 - doubled * saddle)) ** 2).sum() / 2 + variance + saddle**-2) ** -0.5
    peak, bend, total = exponent(np.array([saddle]))[0].real, _BEND * np.sign(value), 0.0
    for start in range(0, _MOST_POINTS, _POINTS):
        u = _STEP * (start + np.arange(_POINTS) + 0.5)
        path = saddle + width * (1j * np.sinh(u) + bend * (np.cosh(u) - 1))
        terms = np.exp(exponent(path) - peak) * (1j * np.cosh(u) + bend * np.sinh(u))
        total += terms.imag.sum()
        if abs(terms[-1]) < 1e-10 * total:
            break
    smaller = float(peak + np.log(total * width * _STEP / np.pi))
    return float(np.log1p(-np.exp(smaller))) if below else smaller
