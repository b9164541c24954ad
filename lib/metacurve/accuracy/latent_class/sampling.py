"""Sample the latent class posterior with NumPyro's No-U-Turn sampler.

Only this module and ``likelihood`` import JAX.
"""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats
from tqdm import TqdmWarning

from metacurve.accuracy.bivariate.optimization import MAX_SD
from metacurve.accuracy.latent_class.likelihood import (
    compute_potential_energy,
    constrain_parameters,
)
from metacurve.accuracy.latent_class.problem import Diagnostics, Parameters, Posterior, Problem
from metacurve.numerics.arrays import Floats
from metacurve.numerics.progress import track_progress

# In a notebook without ipywidgets, importing NumPyro warns about a progress bar that is not used.
with warnings.catch_warnings(action="ignore", category=TqdmWarning):
    from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
    from numpyro.infer.hmc import hmc

CHAIN_COUNT = 4
WARMUP_COUNT = 500
DRAW_COUNT = 2000
TARGET_ACCEPTANCE = 0.9
RETRY_TARGET_ACCEPTANCE = 0.99
RETRY_THINNING = 6
INITIAL_SD = 0.75
INITIAL_JITTER = 0.5
MAX_INITIAL_LOGIT = 4.0
STUDY_BLOCK_SIZE = 16
REFERENCE_BLOCK_SIZE = 2
COMPILER_OPTIONS = frozendict(xla_backend_optimization_level=1)
"""Compilation takes longer than sampling. This level halves it, and the sampler is no slower."""


def sample_posterior(problem: Problem, initial_logits: Floats, seed: int) -> Posterior:
    """Sample the posterior of ``problem``, from chains dispersed around ``initial_logits``.

    A run that does not converge is repeated once with longer chains and, after a divergence, with
    smaller steps.
    """
    rng = np.random.default_rng(seed)
    posterior = _run_chains(problem, initial_logits, rng, TARGET_ACCEPTANCE, thinning=1)
    diagnostics = posterior.diagnostics
    if diagnostics.converged:
        return posterior
    target = RETRY_TARGET_ACCEPTANCE if diagnostics.divergences else TARGET_ACCEPTANCE
    thinning = 1 if diagnostics.has_mixed else RETRY_THINNING
    return _run_chains(problem, initial_logits, rng, target, thinning)


def compute_mixing_diagnostics(chains: Floats) -> tuple[float, float]:
    """Compute the largest R-hat and least effective sample size of (chain, draw, ...) ``chains``.

    These are the rank-normalised, split statistics of Vehtari et al. (2021): R-hat of the draws and
    of their distances from the median, and the effective size of the bulk and of the 5% tails.
    """
    draws = chains.reshape(chains.shape[0] * chains.shape[1], -1)
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    ranks = stats.rankdata([draws, np.abs(draws - median)], axis=1)
    scores = special.ndtri((ranks - 3 / 8) / (len(draws) + 1 / 4))
    shape = (*chains.shape[:2], -1)
    with np.errstate(invalid="ignore", divide="ignore"):
        r_hat = split_gelman_rubin(np.hstack(scores).reshape(shape))
        series = np.hstack([scores[0], draws <= low, draws <= high])
        sizes = effective_sample_size(series.reshape(2 * shape[0], shape[1] // 2, -1))
    return float(np.nan_to_num(r_hat, nan=np.inf).max()), float(np.nan_to_num(sizes).min())


def _run_chains(
    problem: Problem,
    initial_logits: Floats,
    rng: np.random.Generator,
    target_acceptance: float,
    thinning: int,
) -> Posterior:
    padded_problem = _pad_problem(problem)
    center = _compute_initial_position(padded_problem, initial_logits)
    positions, outputs = rng.normal(center, INITIAL_JITTER, (CHAIN_COUNT, len(center))), []
    # Chains run in sequence, because XLA's CPU runtime can deadlock if threads run them at once.
    with jax.enable_x64(True), jax.default_device("cpu"):
        for position in track_progress(positions, "Latent class", unit="chain"):
            arguments = rng.integers(2**32), position, padded_problem, target_acceptance, thinning
            outputs.append(jax.device_get(_run_chain(*jax.tree.map(np.asarray, arguments))))
    chains, divergence_counts = jax.tree.map(lambda *arrays: np.stack(arrays), *outputs)
    reference_count = problem.reference_prior.shape[-1]
    chains = chains._replace(
        reference_logits=chains.reference_logits[..., :reference_count],
        dependence=chains.dependence[..., :reference_count],
    )
    estimated_chains = chains if problem.dependence_scale else chains[:-1]
    r_hat, effective_size = compute_mixing_diagnostics(
        np.dstack([array.reshape(CHAIN_COUNT, DRAW_COUNT, -1) for array in estimated_chains])
    )
    diagnostics = Diagnostics(
        r_hat,
        effective_size,
        int(divergence_counts.sum()),
        CHAIN_COUNT,
        WARMUP_COUNT,
        DRAW_COUNT * thinning,
    )
    return Posterior(Parameters(*map(np.concatenate, chains)), diagnostics)


@partial(jax.jit, compiler_options=dict(COMPILER_OPTIONS))
def _run_chain(
    seed: jax.Array,
    position: jax.Array,
    problem: Problem,
    target_acceptance: jax.Array,
    thinning: jax.Array,
) -> tuple[Parameters, jax.Array]:
    """Return ``DRAW_COUNT`` draws, and the number of divergences since the previous draw of each.

    NumPyro's ``MCMC`` class compiles for each set of data and priors. Its kernel, called here on
    traced arguments, compiles once for each shape.
    """
    initialize, transition = hmc(partial(compute_potential_energy, problem=problem))
    state = initialize(
        position,
        WARMUP_COUNT,
        step_size=0.1,
        target_accept_prob=target_acceptance,
        trajectory_length=None,
        rng_key=jax.random.key(seed),
    )

    def advance(_: Any, carry: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
        state = transition(carry[0])
        return state, carry[1] + (state.diverging & (state.i > WARMUP_COUNT))

    def draw(state: Any, _: None) -> tuple[Any, tuple[Parameters, jax.Array]]:
        transition_count = thinning + WARMUP_COUNT * (state.i == 0)
        state, divergence_count = jax.lax.fori_loop(
            0, transition_count, advance, (state, jnp.zeros((), int))
        )
        return state, (constrain_parameters(state.z, problem), divergence_count)

    return jax.lax.scan(draw, state, length=DRAW_COUNT)[1]


def _pad_problem(problem: Problem) -> Problem:
    """Append empty studies and unused reference standards, so that similar sizes share a program.

    They have no data, so they do not change the posterior of the other parameters.
    """
    study_padding = (0, -problem.cells.shape[1] % STUDY_BLOCK_SIZE)
    reference_padding = (0, -problem.reference_prior.shape[-1] % REFERENCE_BLOCK_SIZE)
    return problem._replace(
        cells=np.pad(problem.cells, [(0, 0), study_padding]),
        reference_index=np.pad(problem.reference_index, study_padding),
        reference_prior=np.pad(
            problem.reference_prior, [(0, 0), (0, 0), reference_padding], "edge"
        ),
    )


def _compute_initial_position(problem: Problem, initial_logits: Floats) -> Floats:
    """Concatenate the blocks of ``likelihood.split_position``, with the reference at its prior."""
    tp, fp, fn, tn = problem.cells + 0.5
    reference_logits = problem.reference_prior[0].ravel()
    return np.concatenate(
        [
            np.nan_to_num(initial_logits).clip(-MAX_INITIAL_LOGIT, MAX_INITIAL_LOGIT),
            [special.logit(INITIAL_SD / MAX_SD)] * 2 + [0],
            reference_logits,
            np.zeros_like(reference_logits),
            np.log((tp + fn) / (fp + tn)),
            np.zeros(2 * len(tp)),
        ]
    )
