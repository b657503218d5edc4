"""Delays from errors in the solar-system ephemeris: the giant planets' masses, and Jupiter's orbit.

Each error moves the barycentre, and is linear in one coefficient that all pulsars share. A basis
for errors needs the planets only to a few percent, so their mean Keplerian orbits serve.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from jaxpta.spectra import DAY, YEAR

COLUMNS = 10

_AU = 499.004784  # light seconds
_J2000, _OBLIQUITY = 51544.5 * DAY, np.radians(23.43928)
# JPL's mean elements at J2000: semi-major axis in AU and eccentricity; then in degrees the
# inclination, the longitudes of the node and of perihelion, the mean longitude, and its rate a
# century.
_ORBITS = np.array(
    [
        [5.20289, 0.04839, 1.3044, 100.4739, 14.7285, 34.3964, 3034.7461],
        [9.53668, 0.05386, 2.4860, 113.6624, 92.5989, 49.9542, 1222.4936],
        [19.18916, 0.04726, 0.7726, 74.0169, 170.9543, 313.2381, 428.4820],
        [30.06992, 0.00859, 1.7700, 131.7842, 44.9648, -55.1200, 218.4595],
    ]
)
# In solar masses. The errors are the IAU's, as in enterprise's ephemeris model.
_JUPITER_MASS = 9.5479e-4
_MASS_ERRORS = np.array([1.55e-11, 8.17e-12, 5.72e-11, 7.96e-11])
# 100 km, as an angle at Jupiter. It moves the barycentre by 0.3 microseconds.
_ORBIT_ERROR = 100 / 299_792.458 / (_ORBITS[0, 0] * _AU)


def _positions(orbit: np.ndarray, toas: np.ndarray) -> np.ndarray:
    (axis, e), (tilt, node, perihelion, longitude, rate) = orbit[:2], np.radians(orbit[2:])
    anomaly = mean = longitude - perihelion + rate * (toas - _J2000) / (100 * YEAR)
    for _ in range(8):
        anomaly = mean + e * np.sin(anomaly)
    plane = np.column_stack([np.cos(anomaly) - e, np.sqrt(1 - e**2) * np.sin(anomaly), 0 * mean])
    turn = Rotation.from_euler("ZXZ", [node, tilt, perihelion - node])
    return axis * _AU * plane @ (Rotation.from_euler("X", _OBLIQUITY) * turn).as_matrix().T


def giant_planets(toas: np.ndarray) -> np.ndarray:
    """Equatorial positions of Jupiter to Neptune, in light seconds. Axes: planet, TOA, xyz."""
    return np.array([_positions(orbit, toas) for orbit in _ORBITS])


def ephemeris_columns(toas: np.ndarray, position: np.ndarray, epoch: float) -> np.ndarray:
    """Seconds of delay for one prior standard deviation of each error, one row for each TOA.

    The four masses come first. An error in Jupiter's period leaves it in place at `epoch`.
    """
    jupiter, step = _ORBITS[0], 1e-5
    (axis, e, tilt, *_, rate), degree = jupiter, np.degrees(1)
    drift = 1.5 * rate * (epoch - _J2000) / (100 * YEAR)
    # Six independent changes of the elements, each of which moves Jupiter by about one radian.
    changes = [
        [axis, 0, 0, 0, 0, drift, -1.5 * rate],
        [0, 1, 0, 0, 0, 0, 0],
        [0, 0, degree, 0, 0, 0, 0],
        [0, 0, 0, degree / np.sin(np.radians(tilt)), 0, 0, 0],
        [0, 0, 0, 0, degree / e, 0, 0],
        [0, 0, 0, 0, 0, degree, 0],
    ]
    planets = giant_planets(toas)
    moved = np.array([_positions(jupiter + step * np.array(change), toas) for change in changes])
    shifts = (moved - planets[0]) * (_JUPITER_MASS * _ORBIT_ERROR / step)
    return (np.concatenate([planets * _MASS_ERRORS[:, None, None], shifts]) @ position).T
