"""The benchmark's model in enterprise and in discovery, each in its fastest set-up.

Each builder returns a function of a parameter dictionary, and raises ImportError without its peer.
"""

import jax.numpy as jnp
import numpy as np

RED_BINS, COMMON_BINS = 30, 14


def enterprise_likelihood(files, span, correlation):
    from enterprise.pulsar import FeatherPulsar
    from enterprise.signals import gp_signals, parameter, selections, signal_base, utils
    from enterprise.signals import white_signals as white

    def spectrum(*names):
        priors = parameter.Uniform(-20, -11), parameter.Uniform(0, 7)
        if names:
            priors = [prior(name) for prior, name in zip(priors, names, strict=True)]
        return utils.powerlaw(log10_A=priors[0], gamma=priors[1])

    backend, fixed = selections.Selection(selections.by_backend), parameter.Constant
    common, basis = spectrum("gw_log10_A", "gw_gamma"), {"components": COMMON_BINS, "Tspan": span}
    signals = (
        gp_signals.MarginalizingTimingModel(use_svd=True)
        + white.MeasurementNoise(efac=fixed(), log10_t2equad=fixed(), selection=backend)
        + white.EcorrKernelNoise(log10_ecorr=fixed(), selection=backend)
        + gp_signals.FourierBasisGP(spectrum(), components=RED_BINS, Tspan=span)
    )
    if correlation == "hd":
        signals += gp_signals.FourierBasisCommonGP(common, utils.hd_orf(), name="gw", **basis)
    else:
        signals += gp_signals.FourierBasisGP(common, name="gw", **basis)
    pulsars = [FeatherPulsar.read_feather(str(file)) for file in files]
    pta = signal_base.PTA([signals(pulsar) for pulsar in pulsars])
    pta.set_default_params({k: v for pulsar in pulsars for k, v in pulsar.noisedict.items()})
    return pta.get_lnlikelihood


def discovery_likelihood(files, span, correlation):
    import discovery as ds

    pulsars = [ds.Pulsar.read_feather(str(file)) for file in files]
    white = [
        ds.PulsarLikelihood(
            [
                pulsar.residuals,
                ds.makenoise_measurement(pulsar, pulsar.noisedict),
                ds.makegp_ecorr(pulsar, pulsar.noisedict, enterprise=True),
                ds.makegp_timing(pulsar, svd=True),
            ]
        )
        for pulsar in pulsars
    ]
    if correlation == "curn":
        spectrum, shared = ds.makepowerlaw_crn(COMMON_BINS), ["crn_log10_A", "crn_gamma"]
        red = ds.makecommongp_fourier(
            pulsars, spectrum, RED_BINS, span, name="red_noise", common=shared
        )
        likelihood = ds.ArrayLikelihood(white, commongp=red).logL
        return lambda p: likelihood(
            p | {"crn_log10_A": p["gw_log10_A"], "crn_gamma": p["gw_gamma"]}
        )

    red = ds.makecommongp_fourier(pulsars, ds.powerlaw, RED_BINS, span, name="red_noise")
    gw = ds.makeglobalgp_fourier(pulsars, ds.powerlaw, ds.hd_orf, COMMON_BINS, span, name="gw")
    orf = np.array([[ds.hd_orf(a.pos, b.pos) for a in pulsars] for b in pulsars])
    frequencies = np.repeat(np.arange(1, COMMON_BINS + 1) / span, 2)

    # As released, discovery builds this inverse block by block, which is slower to run and far
    # slower to compile. A Kronecker product gives the same ln L, and is the fair figure to beat.
    def inverse_prior(p):
        phi = ds.powerlaw(frequencies, 1 / span, p["gw_log10_A"], p["gw_gamma"])
        log_det = len(phi) * np.linalg.slogdet(orf)[1] + len(orf) * jnp.log(phi).sum()
        return jnp.kron(np.linalg.inv(orf), jnp.diag(1 / phi)), log_det

    vars(inverse_prior).update(vars(gw.Phi_inv))
    gw.Phi_inv = inverse_prior
    return ds.ArrayLikelihood(white, commongp=red, globalgp=gw).logL
