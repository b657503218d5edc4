"""The benchmark's model in enterprise and in discovery, each in its fastest set-up.

A likelihood is a function of a parameter dictionary. Nulls map a kind and a label to a call and the
number of skies that it takes. Each builder raises ImportError without its peer.
"""

from contextlib import redirect_stdout
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxpta.running import parallel_map
from jaxpta.sky import random_positions

RED_BINS, COMMON_BINS = 30, 14
# By default discovery holds each variance between 1e-18 and 1e-6 s^2, which is another model.
_UNCLIPPED = {"clip": None}


def _has_only_efac(pulsar):
    return all(key.endswith("efac") for key in pulsar.noisedict)


def _enterprise_pulsar(file):
    from enterprise.pulsar import FeatherPulsar

    with redirect_stdout(None):  # it prints a line for each optional field that a file lacks
        return FeatherPulsar.read_feather(str(file))


def _enterprise_model(files, span, correlation, timing, bins=COMMON_BINS):
    from enterprise.signals import gp_signals, parameter, selections, signal_base, utils
    from enterprise.signals import white_signals as white

    def spectrum(*names):
        priors = parameter.Uniform(-20, -11), parameter.Uniform(0, 7)
        if names:
            priors = [prior(name) for prior, name in zip(priors, names, strict=True)]
        return utils.powerlaw(log10_A=priors[0], gamma=priors[1])

    backend, fixed = selections.Selection(selections.by_backend), parameter.Constant
    common, basis = spectrum("gw_log10_A", "gw_gamma"), {"components": bins, "Tspan": span}
    pulsars = list(map(_enterprise_pulsar, files))
    signals = getattr(gp_signals, timing)(use_svd=True)
    if _has_only_efac(pulsars[0]):
        signals += white.MeasurementNoise(efac=fixed(), selection=backend)
    else:
        signals += white.MeasurementNoise(efac=fixed(), log10_t2equad=fixed(), selection=backend)
        signals += white.EcorrKernelNoise(log10_ecorr=fixed(), selection=backend)
    signals += gp_signals.FourierBasisGP(spectrum(), components=max(RED_BINS, bins), Tspan=span)
    if correlation == "hd":
        signals += gp_signals.FourierBasisCommonGP(common, utils.hd_orf(), name="gw", **basis)
    else:
        signals += gp_signals.FourierBasisGP(common, name="gw", **basis)
    pta = signal_base.PTA([signals(pulsar) for pulsar in pulsars])
    pta.set_default_params({k: v for pulsar in pulsars for k, v in pulsar.noisedict.items()})
    return pulsars, pta


def enterprise_likelihood(files, span, correlation, bins=COMMON_BINS):
    pta = _enterprise_model(files, span, correlation, "MarginalizingTimingModel", bins)[1]
    return pta.get_lnlikelihood


def enterprise_noise(file, span, ecorr_basis=False):
    """One pulsar with its white and red noise free, under the priors of `fit_noise`."""
    from enterprise.signals import gp_signals, parameter, selections, signal_base, utils
    from enterprise.signals import white_signals as white

    backend, seconds = selections.Selection(selections.by_backend), parameter.Uniform(-10, -4)
    spectrum = utils.powerlaw(log10_A=parameter.Uniform(-20, -11), gamma=parameter.Uniform(0, 7))
    ecorr = gp_signals.EcorrBasisModel if ecorr_basis else white.EcorrKernelNoise
    signals = (
        gp_signals.TimingModel(use_svd=True)
        + white.MeasurementNoise(parameter.Uniform(0.01, 10), seconds, selection=backend)
        + ecorr(log10_ecorr=seconds, selection=backend, name="")
        + gp_signals.FourierBasisGP(spectrum, components=RED_BINS, Tspan=span, name="red_noise")
    )
    return signal_base.PTA([signals(_enterprise_pulsar(file))])


def enterprise_epta(files, span, correlation):
    """EPTA DR2's model: its likelihood under our parameters' names, and the stored values."""
    from enterprise.signals import (
        deterministic_signals,
        gp_bases,
        gp_signals,
        parameter,
        selections,
        signal_base,
        utils,
    )
    from enterprise.signals import white_signals as white
    from enterprise_extensions.chromatic import chrom_exp_decay

    def spectrum(prefix):
        names = [f"{prefix}_log10_A", f"{prefix}_gamma"]
        return utils.powerlaw(
            log10_A=parameter.Uniform(-20, -10)(names[0]), gamma=parameter.Uniform(-1, 8)(names[1])
        )

    backend, fixed = selections.Selection(selections.by_backend), parameter.Constant
    basis = {"components": COMMON_BINS, "Tspan": span, "name": "gw"}
    shared = (
        gp_signals.MarginalizingTimingModel(use_svd=True)
        + white.MeasurementNoise(efac=fixed(), selection=backend)
        + white.TNEquadNoise(log10_tnequad=fixed(), selection=backend)
    )
    if correlation == "hd":
        shared += gp_signals.FourierBasisCommonGP(spectrum("gw"), utils.hd_orf(), **basis)
    else:
        shared += gp_signals.FourierBasisGP(spectrum("gw"), **basis)
    models, stored = [], {}
    for pulsar in map(_enterprise_pulsar, files):
        own, signals = {k[len(pulsar.name) + 1 :]: v for k, v in pulsar.noisedict.items()}, shared
        columns = {
            "red_noise": (own["red_components"], gp_bases.createfourierdesignmatrix_red, span),
            "dm_gp": (own["dm_gp_components"], gp_bases.createfourierdesignmatrix_dm_tn, None),
            "chrom_gp": (
                own["chrom_components"],
                gp_bases.createfourierdesignmatrix_chromatic,
                None,
            ),
        }
        for name, (bins, matrix, length) in columns.items():
            if bins:
                prior = spectrum(f"{pulsar.name}_{name}")
                signals += gp_signals.BasisGP(prior, matrix(nmodes=bins, Tspan=length), name=name)
        if dip := {key.partition("57530_")[2]: v for key, v in own.items() if "expd" in key}:
            signals += deterministic_signals.Deterministic(
                chrom_exp_decay(**dip, idx=1), name="dip"
            )
        models.append(signals(pulsar))
        for key, value in pulsar.noisedict.items():
            key = key.replace("t2equad", "tnequad").replace("_rn_", "_red_noise_")
            stored[key.replace("cn_4.0", "chrom")] = value
    pta = signal_base.PTA(models)
    pta.set_default_params(stored)
    return pta.get_lnlikelihood, stored


def enterprise_nulls(files, span, point):
    """A phase shift needs the whole model built anew; one `compute_os` is the floor under that."""
    from enterprise_extensions.frequentist.optimal_statistic import OptimalStatistic
    from enterprise_extensions.sky_scrambles import compute_orf

    pulsars, pta = _enterprise_model(files, span, "curn", "TimingModel")
    statistic = OptimalStatistic(pulsars, bayesephem=False, gamma_common=None, pta=pta)
    (_, rho, sigma, *_), rng = statistic.compute_os(point), np.random.default_rng(0)

    def reweighted(_):
        cosines, turns = rng.uniform(-1, 1, (2, len(pulsars)))
        orf = compute_orf(np.arccos(cosines), np.pi * turns)[0] / sigma
        return orf @ (rho / sigma) / np.linalg.norm(orf)

    whole = lambda _: statistic.compute_os(point), 1
    return {
        ("scrambles", "enterprise_extensions, compute_os"): whole,
        ("scrambles", "enterprise_extensions, pairs reweighted"): (reweighted, 1),
        ("phase_shifts", "enterprise_extensions, compute_os"): whole,
    }


def discovery_nulls(files, span, point, batch=4096):
    import discovery as ds

    def likelihood(pulsar):
        fourier = partial(ds.makegp_fourier, pulsar, ds.powerlaw, T=span, **_UNCLIPPED)
        common = fourier(COMMON_BINS, common=["gw_log10_A", "gw_gamma"], name="gw")
        red = fourier(RED_BINS, name="red_noise")
        return ds.PulsarLikelihood([*_discovery_white(pulsar), red, common])

    pulsars = [ds.Pulsar.read_feather(str(file)) for file in files]
    statistic = ds.OS(ds.GlobalLikelihood(list(map(likelihood, pulsars))))
    # Its work on the noise is left out of its time. As released, its complex form of that work
    # raises an error, so its `shift` gets the real correlations, spread over the bins.
    rho, sigma = statistic.os_rhosigma(point)
    spread = rho[:, None] * jnp.exp(1j * np.arange(COMMON_BINS))
    for name, values in [("os_rhosigma", rho), ("os_rhosigma_complex", spread)]:
        vars(statistic)[name] = constant = partial(lambda values, _: (values, sigma), values)
        constant.params = []

    def scramble(key):
        return statistic.scramble(point, random_positions(key, len(pulsars)))["snr"]

    def shift(key):
        phases = 2 * np.pi * jax.random.uniform(key, (len(pulsars), COMMON_BINS))
        return statistic.shift(point, phases)["snr"]

    def batched(one):
        run = jax.jit(lambda seed: jax.vmap(one)(jax.random.split(jax.random.key(seed), batch)))
        return lambda count: parallel_map(run, [2 * count, 2 * count + 1]), 2 * batch

    kinds = {"scrambles": scramble, "phase_shifts": shift}
    return {(kind, "discovery, under vmap"): batched(one) for kind, one in kinds.items()}


def _discovery_white(pulsar):
    import discovery as ds

    if _has_only_efac(pulsar):
        noise = pulsar.noisedict | {f"{pulsar.name}_sim_log10_t2equad": -20}
        white = ds.makenoise_measurement(pulsar, noise)
        return [pulsar.residuals, white, ds.makegp_timing(pulsar, svd=True)]
    return [
        pulsar.residuals,
        ds.makenoise_measurement(pulsar, pulsar.noisedict),
        ds.makegp_ecorr(pulsar, pulsar.noisedict, enterprise=True),
        ds.makegp_timing(pulsar, svd=True),
    ]


def discovery_likelihood(files, span, correlation, bins=COMMON_BINS):
    import discovery as ds

    # Its two kernels run about equally fast, but the default takes minutes to set up a large array.
    ds.config(kernels="matrix" if len(files) > 40 else "metamath")
    pulsars = [ds.Pulsar.read_feather(str(file)) for file in files]
    white = [ds.PulsarLikelihood(_discovery_white(pulsar)) for pulsar in pulsars]
    red_bins = max(RED_BINS, bins)
    if correlation == "curn":
        spectrum, shared = ds.makepowerlaw_crn(bins), ["crn_log10_A", "crn_gamma"]
        red = ds.makecommongp_fourier(
            pulsars, spectrum, red_bins, span, name="red_noise", common=shared, **_UNCLIPPED
        )
        likelihood = ds.ArrayLikelihood(white, commongp=red).logL
        return lambda p: likelihood(
            p | {"crn_log10_A": p["gw_log10_A"], "crn_gamma": p["gw_gamma"]}
        )

    red = ds.makecommongp_fourier(
        pulsars, ds.powerlaw, red_bins, span, name="red_noise", **_UNCLIPPED
    )
    gw = ds.makeglobalgp_fourier(
        pulsars, ds.powerlaw, ds.hd_orf, bins, span, name="gw", **_UNCLIPPED
    )
    orf = np.array([[ds.hd_orf(a.pos, b.pos) for a in pulsars] for b in pulsars])
    frequencies = np.repeat(np.arange(1, bins + 1) / span, 2)

    # As released, discovery builds this inverse block by block, which is slower to run and far
    # slower to compile. A Kronecker product gives the same ln L, and is the fair figure to beat.
    def inverse_prior(p):
        phi = ds.powerlaw(frequencies, 1 / span, p["gw_log10_A"], p["gw_gamma"])
        log_det = len(phi) * np.linalg.slogdet(orf)[1] + len(orf) * jnp.log(phi).sum()
        return jnp.kron(np.linalg.inv(orf), jnp.diag(1 / phi)), log_det

    vars(inverse_prior).update(vars(gw.Phi_inv))
    gw.Phi_inv = inverse_prior
    return ds.ArrayLikelihood(white, commongp=red, globalgp=gw).logL
