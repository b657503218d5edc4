"""Slow, plain formulas that share no code with the package."""

import numpy as np
import scipy.linalg
import scipy.special
from threadpoolctl import threadpool_limits

YEAR = 365.25 * 86400


def variances(log10_A, gamma, bins, span):
    """Of the sine and cosine coefficients, along a new last axis."""
    f = np.repeat(np.arange(1, bins + 1) / span, 2)
    log10_A, gamma = np.asarray(log10_A)[..., None], np.asarray(gamma)[..., None]
    return 10 ** (2 * log10_A) / (12 * np.pi**2) * YEAR ** (3 - gamma) * f**-gamma / span


def fourier(toas, bins, span):
    phases = 2 * np.pi * np.outer(toas, np.arange(1, bins + 1) / span)
    return np.dstack([np.sin(phases), np.cos(phases)]).reshape(len(phases), -1)


def hellings_downs(positions):
    x = np.clip((1 - positions @ positions.T) / 2, 0, 1)
    return 1.5 * scipy.special.xlogy(x, x) - x / 4 + 0.5 + 0.5 * np.eye(len(positions))


def white_covariance(pulsar):
    covariance = np.zeros((len(pulsar.toas),) * 2)
    for backend in set(pulsar.backends):
        prefix = f"{pulsar.name}_{backend}" if backend else pulsar.name
        efac = pulsar.noise[f"{prefix}_efac"]
        t2, tn, ecorr = (
            10 ** pulsar.noise.get(f"{prefix}_log10_{kind}", -np.inf)
            for kind in ("t2equad", "tnequad", "ecorr")
        )
        epochs = []
        for row in sorted(np.flatnonzero(pulsar.backends == backend), key=pulsar.toas.__getitem__):
            covariance[row, row] = efac**2 * (pulsar.errors[row] ** 2 + t2**2) + tn**2
            if epochs and pulsar.toas[row] - pulsar.toas[epochs[-1][0]] < 1:
                epochs[-1].append(row)
            else:
                epochs.append([row])
        for rows in epochs:
            covariance[np.ix_(rows, rows)] += ecorr**2 * (len(rows) > 1)
    return covariance


def coefficient_covariance(names, span, values, red_bins, common, bins):
    """`common` lists (name, correlation matrix, bins); each pulsar has `2 * bins` columns."""

    def diagonal(prefix, own_bins):
        phi = variances(values[f"{prefix}_log10_A"], values[f"{prefix}_gamma"], own_bins, span)
        return np.diag(np.pad(phi, (0, 2 * (bins - own_bins))))

    total = np.zeros((2 * bins * len(names),) * 2)
    if red_bins:
        total += scipy.linalg.block_diag(*[diagonal(f"{n}_red_noise", red_bins) for n in names])
    for name, correlation, own_bins in common:
        total += np.kron(correlation, diagonal(name, own_bins))
    return total


def log_normal(data, covariance):
    factor = scipy.linalg.cholesky(covariance.T, lower=True, check_finite=False)
    whitened = scipy.linalg.solve_triangular(factor, data, lower=True, check_finite=False)
    return -whitened @ whitened / 2 - np.log(factor.diagonal()).sum()


def time_domain_log_likelihood(pulsars, values, red_bins, common=()):
    """One Gaussian over all TOAs, projected off the timing models, relative to white noise."""
    span = np.ptp(np.concatenate([pulsar.toas for pulsar in pulsars]))
    bins = max([red_bins] + [own for *_, own in common])
    white, columns, data = [], [], []
    for pulsar in pulsars:
        keep = scipy.linalg.null_space(pulsar.design.T)
        white.append(keep.T @ white_covariance(pulsar) @ keep)
        columns.append(keep.T @ fourier(pulsar.toas, bins, span))
        data.append(keep.T @ pulsar.residuals)
    white, columns = scipy.linalg.block_diag(*white), scipy.linalg.block_diag(*columns)
    names, data = [pulsar.name for pulsar in pulsars], np.concatenate(data)
    prior = coefficient_covariance(names, span, values, red_bins, common, bins)
    return log_normal(data, white + columns @ prior @ columns.T) - log_normal(data, white)


def dense_modes(small, values, common_bins):
    """Each pulsar's whitened response to the common columns, and its whitened data."""
    columns = 2 * common_bins
    common = variances(values["gw_log10_A"], values["gw_gamma"], common_bins, small.span)
    roots, xs = [], []
    for name, basis, data in zip(small.names, small.basis, small.data, strict=True):
        red = values[f"{name}_red_noise_log10_A"], values[f"{name}_red_noise_gamma"]
        phi = variances(*red, small.bins, small.span)
        phi[:columns] += common
        factor = np.linalg.cholesky(np.eye(len(data)) + basis * phi @ basis.T)
        response = np.linalg.solve(factor, basis[:, :columns] * np.sqrt(common))
        rotation, root = np.linalg.qr(response)
        roots.append(root)
        xs.append(rotation.T @ np.linalg.solve(factor, data))
    return np.array(roots), np.concatenate(xs)


def dense_coupling(roots, correlation, phases=None):
    """`M`, with each pulsar's sines and cosines of `2 pi f t` shifted by its `phases`."""
    if phases is not None:
        c, s = np.cos(phases)[:, None], np.sin(phases)[:, None]
        sine, cosine = roots[..., ::2], roots[..., 1::2]
        roots = np.stack([c * sine - s * cosine, s * sine + c * cosine], -1).reshape(roots.shape)
    flat, size = np.concatenate(roots), roots.shape[1]
    return flat @ flat.T * (correlation - np.eye(len(roots))).repeat(size, 0).repeat(size, 1)


def dense_statistics(coupling, y):
    """The log-likelihood ratio, and the optimal statistic's S/N."""
    ratio = log_normal(y, coupling + np.eye(len(y))) + y @ y / 2
    return ratio, y @ coupling @ y / np.sqrt(2 * (coupling**2).sum())


def dense_log_ratios(small, values, correlations, common_bins, phases=None):
    """ln L with each correlation matrix minus ln L with none, on all the common columns."""
    roots, y = dense_modes(small, values, common_bins)
    pairs = zip(correlations, [None] * len(correlations) if phases is None else phases, strict=True)
    return np.array([dense_statistics(dense_coupling(roots, *pair), y)[0] for pair in pairs])


@threadpool_limits.wrap(limits=1)
def dense_bayes_factors(result, order, counts, patterns, phases=None):
    """ln BF of some skies, each on the first `counts` of a detection's draws in this `order`."""
    table, bins = np.full((len(counts), counts.max()), -np.inf), result.settings["common_bins"]
    for place, (chain, draw) in enumerate(order[: counts.max()]):
        values = dict(zip(result.curn.names, result.curn.draws[chain, draw], strict=True))
        rows = counts > place
        shifts = None if phases is None else phases[rows]
        table[rows, place] = dense_log_ratios(result.array, values, patterns[rows], bins, shifts)
    return scipy.special.logsumexp(table, axis=1) - np.log(counts)


def dense_scramble_bayes_factors(result, skies):
    """ln BF of some scrambles of a result, on the very draws that the sweep used."""
    patterns = np.array([hellings_downs(result.scramble_positions(sky)) for sky in skies])
    return dense_bayes_factors(result, result.draw_order, result.scrambles.draws[skies], patterns)


def gauss_legendre(low, high, count):
    """Nodes, and ln of weights that sum to one."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (nodes + 1) / 2, np.log(weights / 2)


def pulsar_log_likelihood(basis, data, phi):
    """For any batch of variance vectors."""
    covariance = np.eye(len(data)) + (basis * phi[..., None, :]) @ basis.T
    quadratic = np.linalg.solve(covariance, data) @ data
    return (data @ data - quadratic - np.linalg.slogdet(covariance)[1]) / 2


def circulant(psd, samples, cadence):
    """The covariance of a periodic series whose one-sided PSD in bins 1, 2, ... is `psd`."""
    k, lag = np.arange(1, len(psd) + 1), np.subtract.outer(*[np.arange(samples)] * 2)
    widths = np.where(2 * k == samples, 0.5, 1.0) / (samples * cadence)
    return np.cos(2 * np.pi * lag[..., None] * k / samples) @ (psd * widths)


def binned_log_likelihood(array, own, common):
    """The density of the residuals, off their mean and the timing columns, in the time domain.

    `own` has each pulsar's PSD, and `common` pairs of a PSD and a correlation matrix.
    """
    count, samples = array.residuals.shape
    covariance = scipy.linalg.block_diag(*(circulant(psd, samples, array.cadence) for psd in own))
    for psd, correlation in common:
        covariance += np.kron(correlation, circulant(psd, samples, array.cadence))
    k = np.arange(1.0, samples // 2 + 1)
    timing = [np.fft.irfft(np.append(0, shape), samples) for shape in (1 / k**2, 1j / k)]
    kept = np.kron(np.eye(count), scipy.linalg.null_space(np.array([np.ones(samples), *timing])))
    data, covariance = kept.T @ array.residuals.ravel(), kept.T @ covariance @ kept
    return (
        -(data @ np.linalg.solve(covariance, data) + np.linalg.slogdet(2 * np.pi * covariance)[1])
        / 2
    )
