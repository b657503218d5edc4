"""The three evidences of a search (noise only, uncorrelated, Hellings-Downs), by either method."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from jaxpta.inference.chains import CHAINS, Chains
from jaxpta.inference.correlation import correlation_evidence
from jaxpta.inference.diagnostics import MOST_DIVERGENT, Convergence, Estimate
from jaxpta.inference.evidence import log_evidence, rough_log_evidence
from jaxpta.inference.hamiltonian.density import at_each
from jaxpta.inference.mixture import Mixture
from jaxpta.inference.target import Target
from jaxpta.inference.tempering.driver import Tempered, finish
from jaxpta.inference.tempering.reference import Reference
from jaxpta.inference.tempering.run import Run
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood import Model
from jaxpta.running import Progress, silent

# The wanted errors of ln BF(HD/CURN) and ln BF(CURN/noise).
_ERROR, _NOISE_ERROR = 0.08, 0.1
# Below this ln BF against noise, red noise in each pulsar may be a second mode of the posterior.
_DECISIVE = 15.0
MODELS = {"noise": "noise only", "curn": "uncorrelated", "hd": "Hellings-Downs"}


class Evidences(NamedTuple):
    """ln Z of each of `MODELS`, and the Hellings-Downs posterior as weighted (chain, draw) draws.

    `ln_bf_hd_curn` is more precise than the two evidences are.
    """

    ln_evidence: dict[str, Estimate]
    ln_bf_hd_curn: Estimate
    draws: np.ndarray
    log_weights: np.ndarray
    diagnostics: dict[str, Any]
    problems: list[str]

    @property
    def ln_bf_curn_noise(self) -> Estimate:
        return self.ln_evidence["curn"].minus(self.ln_evidence["noise"])

    @property
    def ln_bf_hd_noise(self) -> Estimate:
        return self.ln_evidence["hd"].minus(self.ln_evidence["noise"])


def _all_three(noise: Estimate, curn: Estimate, ln_bf_hd_curn: Estimate) -> dict[str, Estimate]:
    return {"noise": noise, "curn": curn, "hd": curn.plus(ln_bf_hd_curn)}


class Sampled(NamedTuple):
    """Chains on the uncorrelated form of a model, and tuned ones on its noise alone."""

    chains: Chains
    quiet: Chains
    convergence: Convergence

    @classmethod
    def of(
        cls,
        model: Model,
        rng: np.random.Generator,
        size: int,
        max_draws: int,
        progress: Progress = silent,
        stage: str = "Sampling",
    ) -> Sampled:
        """Until the common parameters have `size` effective draws, or a chain has `max_draws`."""
        progress(stage, 0.0)
        chains = Chains(Target.uncorrelated(model), rng).tune()
        quiet = Chains(Target.noise_only(model), rng, like=chains).tune()
        curn, noise = (rough_log_evidence(c.target, c.proposals, rng) for c in (chains, quiet))
        if curn - noise < _DECISIVE:
            shared = Mixture.prior(*chains.proposals.shared.means.shape[::2])
            chains.rival = quiet.proposals._replace(shared=shared)
        return cls(chains, quiet, chains.converge(size, max_draws, progress, stage))

    @property
    def problems(self) -> list[str]:
        return _unmixed(self.chains, self.convergence)


def _unmixed(chains: Chains, convergence: Convergence) -> list[str]:
    (r_hat, sizes, passed), names = convergence, chains.target.model.names
    worst, fewest = np.argmax(r_hat), np.argmin(sizes)
    problem = (
        f"The chains have not mixed after {len(chains):,} draws each: R-hat is "
        f"{r_hat[worst]:.3f} for {names[worst]}, and {names[fewest]} has "
        f"{sizes[fewest]:.0f} effective draws. Raise --max-draws."
    )
    problems, count = [] if passed else [problem], CHAINS * len(chains)
    if chains.divergences > MOST_DIVERGENT * count:
        problems.append(f"{chains.divergences} of {count} trajectories diverged.")
    return problems


def fast(
    sampled: Sampled,
    whiten: Whitener,
    rngs: Sequence[np.random.Generator],
    max_draws: int,
    progress: Progress = silent,
    only_to: float | None = None,
    sparing: bool = True,
) -> Evidences:
    """Importance sampling pulsar by pulsar, and reweighting of the uncorrelated chains.

    With `only_to`, just the Bayes factors are wanted, to that error, and not the posterior. If
    `sparing` too, a part of the draws may serve, and wide weights go straight to a bridge.
    """
    (chains, quiet, _), (integrating, weighting) = sampled, rngs
    # A free spectrum's evidences move by more than this with the edge of each bin's prior.
    slack = 2 if whiten.model.free_spectrum else 1
    error, noise_error = only_to or slack * _ERROR, only_to or slack * _NOISE_ERROR
    progress(stage := "Evidence against noise", 0.0)
    chains.refit()
    curn = log_evidence(chains.target, chains.proposals, integrating, noise_error / 1.5, max_draws)
    progress(stage, 0.5)
    noise = log_evidence(quiet.target, quiet.proposals, integrating, noise_error / 1.5, max_draws)
    progress(stage, 1.0)
    cross = np.asarray(whiten.model.cross[0])
    hd = correlation_evidence(
        chains,
        whiten,
        cross,
        weighting,
        error,
        max_draws,
        progress,
        sparing=sparing and bool(only_to),
    )

    problems = [] if hd.passed else [f"ln BF(HD/CURN) is not reliable to {error}: {hd.ln_bf}."]
    if not (against_noise := curn.minus(noise)).error <= noise_error:
        problems.append(f"ln BF(CURN/noise) is not reliable to {noise_error}: {against_noise}.")
    return Evidences(
        _all_three(noise, curn, hd.ln_bf),
        hd.ln_bf,
        hd.draws,
        # A weight that could not be computed has failed the run; the rest can still be shown.
        np.where(np.isfinite(hd.log_weights), hd.log_weights, -1e9),
        {"log_weight_sd": hd.log_weight_sd, "pareto_k": hd.pareto_k, "bridge_steps": hd.steps},
        problems,
    )


def with_own_chains(
    found: Evidences,
    chains: Chains,
    rng: np.random.Generator,
    size: int,
    max_draws: int,
    progress: Progress,
) -> Evidences:
    """With a Hellings-Downs posterior that is sampled, not reweighted.

    Weights that serve a Bayes factor leave too few effective draws for many common parameters.
    """
    progress(stage := "Sampling with correlations", 0.0)
    model = chains.target.model
    own = Chains(Target.correlated(model, np.asarray(model.cross[0])), rng, like=chains).tune()
    convergence = own.converge(size, max_draws, progress, stage)
    figures = {
        "hd_draws_per_chain": len(own),
        "hd_divergences": own.divergences,
        "hd_largest_r_hat": float(convergence.r_hat.max()),
        "hd_smallest_effective_size": float(convergence.effective_size.min()),
    }
    return found._replace(
        draws=own.values,
        log_weights=np.zeros(own.values.shape[:2]),
        diagnostics=found.diagnostics | figures,
        problems=found.problems + [f"{stage}: {text}" for text in _unmixed(own, convergence)],
    )


def common_variances(model: Model, draws: np.ndarray) -> np.ndarray:
    """The variance in each bin of the first common process, along the draws' last axis."""
    return at_each(Partial(Model.common_bin_variances, model), draws)[0]


def checkpoints_in(folder: Path) -> list[Path]:
    """The files in which `tempered` keeps its runs."""
    return [folder / f"tempering-{name}.npz" for name in MODELS]


def tempered(
    sampled: Sampled,
    rng: np.random.Generator,
    max_steps: int,
    checkpoint: Path | None,
    progress: Progress,
) -> Evidences:
    """Parallel tempering of each exact likelihood, from a reference fitted to the chains."""
    chains, quiet, _ = sampled
    quiet.extend(len(chains))
    # A pulsar drawn from its prior spoils the whole draw, so the prior gets little weight.
    weight = 0.1 / len(chains.target.model.pulsars)
    noise, curn = (Reference(source.target, source.fitted(weight)) for source in (quiet, chains))
    paths = dict(zip(MODELS, checkpoints_in(checkpoint), strict=True)) if checkpoint else {}
    seeds = rng.integers(2**63, size=3).tolist()
    problems: list[str] = []
    diagnostics: dict[str, Any] = {}

    def temper(name: str, run: Run, error: float) -> Tempered:
        stage = f"Tempering, {MODELS[name]}"
        done = finish(run, error, max_steps, paths.get(name), progress, stage)
        problems.extend(f"{stage}: {problem}" for problem in done.problems)
        figures = {
            "temperatures": len(done.betas),
            "steps": done.steps,
            "round_trips": done.round_trips,
            "lowest_swap_rate": float(done.swap_rates.min()),
            "thermodynamic": done.ln_evidence_thermodynamic.value,
            "thermodynamic_error": done.ln_evidence_thermodynamic.error,
        }
        diagnostics.update({f"{name}_{key}": value for key, value in figures.items()})
        return done

    null = temper("noise", noise.to_target(seeds[0]), _NOISE_ERROR / 1.5)
    diagonal = temper("curn", curn.to_target(seeds[1]), _NOISE_ERROR / 1.5)
    hd = temper("hd", curn.to_cross_terms(diagonal.draws, seeds[2]), _ERROR)
    draws = np.asarray(jax.vmap(curn.values)(jax.device_put(hd.draws)))[None]
    ln_evidence = _all_three(null.ln_evidence, diagonal.ln_evidence, hd.ln_evidence)
    log_weights = np.zeros(draws.shape[:2])
    return Evidences(ln_evidence, hd.ln_evidence, draws, log_weights, diagnostics, problems)
