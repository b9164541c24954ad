"""Compare the ordinal log-likelihood with an independently coded importance-sampling estimate.

``python -m benchmarks.validation.ordinal_likelihood [DRAWS] [DATA_SETS]``
"""

import sys

import numpy as np
from scipy import optimize, special, stats

from metacurve import datasets
from metacurve.accuracy.ordinal.estimates import Estimate
from metacurve.accuracy.ordinal.estimation import solve_problems
from metacurve.accuracy.ordinal.problem import build_problem
from metacurve.accuracy.ordinal.simulate import typical_data_sets
from metacurve.numerics.arrays import Floats

MIN_SD = 1e-3
"""A normal distribution with an SD of zero has no density, so this negligible SD replaces zero."""
DIFFERENCE_STEP = 1e-4


def compute_log_order_probability(means: Floats, sd: float) -> float:
    """Compute log P(x_1 > x_2 > …) for independent normals with ``means`` and a common ``sd``."""
    if (-np.diff(means)).min() > 12 * sd:
        return 0.0
    grid = np.arange(means.min() - 8 * sd, means.max() + 8 * sd, sd / 400)
    log_cdf = np.zeros(len(grid))
    for mean in means[::-1]:
        log_mass = log_cdf + stats.norm.logpdf(grid, mean, sd) + np.log(sd / 400)
        log_cumulative_mass = np.logaddexp.accumulate(log_mass)
        log_cdf = log_cumulative_mass + np.log1p(-0.5 * np.exp(log_mass - log_cumulative_mass))
    return float(log_cdf[-1])


class StudyIntegrand:
    """The joint density of one study's counts and random effects.

    Its coordinates are the gaps between thresholds, α + u, the first ξ and, with a random slope,
    the standardized log slope.
    """

    def __init__(
        self, estimate: Estimate, positives: Floats, group_sizes: Floats, logit_offsets: Floats
    ) -> None:
        self.positives, self.group_sizes, self.logit_offsets = positives, group_sizes, logit_offsets
        alpha, self.beta = estimate.coefficients[:2]
        *sds, correlation = np.nan_to_num(estimate.heterogeneity[:4])
        sd_alpha, sd_study, sd_threshold = np.maximum(sds, MIN_SD)
        threshold_count = len(estimate.latent_means)
        self.gap_count = threshold_count - 1
        covariance = sd_study**2 + sd_threshold**2 * np.eye(threshold_count + 1)
        correlation = np.clip(correlation, -0.9999, 0.9999)
        covariance[0] = covariance[:, 0] = correlation * sd_alpha * sd_study
        covariance[0, 0] = sd_alpha**2
        self.prior = stats.multivariate_normal(
            [alpha, *estimate.latent_means],
            stats.Covariance.from_cholesky(np.linalg.cholesky(covariance)),
        )
        has_random_slope = estimate.layout.has_random_slope
        self.sd_log_slope = max(estimate.heterogeneity[-1], MIN_SD) * has_random_slope
        log_gaps = np.log(-np.diff(estimate.xi))
        self.initial_point = np.array([*log_gaps, alpha, estimate.xi[0], *[0] * has_random_slope])

    def compute_log_density(self, points: Floats) -> Floats:
        gaps, alpha, first_xi, _ = np.hsplit(points, self.gap_count + np.arange(3))
        xi = first_xi - np.cumsum(np.pad(gaps, ((0, 0), (1, 0))), axis=1)
        log_density = self.prior.logpdf(np.hstack([alpha, xi]))
        beta = self.beta
        if self.sd_log_slope:
            beta = beta * np.exp(self.sd_log_slope * points[:, -1:] - self.sd_log_slope**2 / 2)
            log_density += stats.norm.logpdf(points[:, -1])
        for stratum_index, group_index in np.argwhere(self.group_sizes > 0):
            logits = (alpha + beta * xi, xi)[group_index] + self.logit_offsets[
                stratum_index, group_index
            ]
            positives, group_size = (
                self.positives[stratum_index, group_index],
                self.group_sizes[stratum_index, group_index],
            )
            is_reported = ~np.isnan(positives)
            score_counts = np.maximum(-np.diff([group_size, *positives[is_reported], 0]), 0)
            probabilities = -np.diff(special.expit(logits[:, is_reported]), prepend=1, append=0)
            log_density += np.log(np.maximum(probabilities, 1e-300)) @ score_counts
            log_density += special.gammaln(group_size + 1) - special.gammaln(score_counts + 1).sum()
        return log_density

    def estimate_log_integral(
        self, rng: np.random.Generator, draw_count: int
    ) -> tuple[float, float]:
        """Return the log integral from ``draw_count`` draws, and its Monte Carlo variance.

        The proposal is first adapted to a pilot sample of half that size.
        """
        mean, covariance = self._compute_laplace_moments()
        for sample_size in (draw_count // 2, draw_count):
            points, log_proposal = draw_proposals(
                rng, mean, np.linalg.cholesky(covariance), self.gap_count, sample_size
            )
            log_weights = self.compute_log_density(points) - log_proposal
            weights = special.softmax(log_weights)
            mean = (mean + 3 * weights @ points) / 4
            covariance = (covariance + 3 * np.cov(points.T, aweights=weights)) / 4
        log_integral = special.logsumexp(log_weights) - np.log(draw_count)
        return log_integral, weights @ weights - 1 / draw_count

    def _compute_loss(self, points: Floats) -> Floats:
        """Compute the negative log density at ``points``, whose gaps are on the log scale."""
        rows = points.reshape(-1, points.shape[-1]).copy()
        log_jacobian = rows[:, : self.gap_count].sum(axis=1)
        rows[:, : self.gap_count] = np.exp(rows[:, : self.gap_count])
        return -(self.compute_log_density(rows) + log_jacobian).reshape(points.shape[:-1])

    def _compute_laplace_moments(self) -> tuple[Floats, Floats]:
        """Return the Laplace approximation of the posterior mean and covariance.

        The mode is found with the gaps on the log scale, and the moments are transformed back.
        """
        steps = DIFFERENCE_STEP * np.eye(len(self.initial_point))

        def compute_gradient(x: Floats) -> Floats:
            x = x[..., None, :]
            difference = self._compute_loss(x + steps) - self._compute_loss(x - steps)
            return difference / (2 * DIFFERENCE_STEP)

        def compute_hessian(x: Floats) -> Floats:
            difference = compute_gradient(x + steps) - compute_gradient(x - steps)
            return difference / (2 * DIFFERENCE_STEP)

        mode = optimize.minimize(
            self._compute_loss,
            self.initial_point,
            jac=compute_gradient,
            hess=compute_hessian,
            method="trust-exact",
            tol=1e-3,
        ).x
        is_gap = np.arange(len(mode)) < self.gap_count
        scales = np.where(is_gap, np.exp(mode), 1)
        covariance = np.linalg.inv(compute_hessian(mode)) * np.outer(scales, scales)
        return np.where(is_gap, scales, mode), covariance


def draw_proposals(
    rng: np.random.Generator, mean: Floats, cholesky_factor: Floats, gap_count: int, draw_count: int
) -> tuple[Floats, Floats]:
    """Return ``draw_count`` proposal points (draws, coordinates) and their log densities.

    Coordinates are drawn in sequence, with conditional locations and scales from ``mean`` and the
    covariance's ``cholesky_factor``. The first ``gap_count`` are threshold gaps, drawn from an
    equal mixture of a truncated normal and a gamma to cover both tails. The others follow Student's
    t distribution.
    """
    points, z = np.zeros((2, len(mean), draw_count))
    log_density = np.zeros(draw_count)
    for coordinate_index, sd in enumerate(np.diag(cholesky_factor)):
        conditional_mean = (
            mean[coordinate_index]
            + cholesky_factor[coordinate_index, :coordinate_index] @ z[:coordinate_index]
        )
        if coordinate_index < gap_count:
            location = np.maximum(conditional_mean / sd, 0.7)
            positive_mass = special.ndtr(location)
            normal_draws = location - special.ndtri(positive_mass * rng.random(draw_count))
            standardized_draws = np.where(
                rng.random(draw_count) < 0.5, normal_draws, rng.gamma(location**2) / location
            )
            log_density += np.logaddexp(
                stats.norm.logpdf(standardized_draws - location) - np.log(positive_mass),
                stats.gamma.logpdf(standardized_draws, location**2, scale=1 / location),
            )
            log_density -= np.log(2 * sd)
            points[coordinate_index] = sd * standardized_draws
        else:
            standardized_draws = rng.standard_t(8, draw_count)
            log_density += stats.t.logpdf(standardized_draws, 8) - np.log(sd)
            points[coordinate_index] = conditional_mean + sd * standardized_draws
        z[coordinate_index] = (points[coordinate_index] - conditional_mean) / sd
    return points.T, log_density


def estimate_loglik(
    estimate: Estimate,
    positives: Floats,
    totals: Floats,
    draw_count: int,
    design: Floats | None = None,
) -> tuple[float, float]:
    """Return the importance-sampling log-likelihood at ``estimate`` and its standard error.

    ``positives`` and ``totals`` have shape (studies, strata, 2, thresholds), and ``design`` has the
    covariates of each study and stratum. Each study's integral uses ``draw_count`` draws.
    """
    positives = np.where(totals > 0, positives, np.nan)[..., estimate.scores.representative_indices]
    logit_offsets = np.zeros(totals.shape[:3])
    if design is not None:
        effects = [estimate.coefficients[indices] for indices in estimate.effect_slices]
        logit_offsets = np.stack([design @ effect for effect in effects], axis=-1)
    rng = np.random.default_rng(1)
    log_integrals = [
        StudyIntegrand(estimate, *study_arrays).estimate_log_integral(rng, draw_count)
        for study_arrays in zip(positives, totals.max(axis=-1), logit_offsets, strict=True)
    ]
    log_integral_sum, variance = np.sum(log_integrals, axis=0)
    sd_threshold = max(estimate.sd_threshold, MIN_SD)
    log_normalizer = compute_log_order_probability(estimate.latent_means, sd_threshold)
    return log_integral_sum - len(log_integrals) * log_normalizer, np.sqrt(variance)


def print_comparison(label: str, positives: Floats, totals: Floats, draw_count: int) -> None:
    (estimate,) = solve_problems([build_problem(positives, totals)])
    sampled_loglik, monte_carlo_se = estimate_loglik(estimate, positives, totals, draw_count)
    print(
        f"{label:30} fitted σ_δ {estimate.sd_threshold:.3f}  log-likelihood {estimate.loglik:9.3f}"
        f"  minus importance sampling {estimate.loglik - sampled_loglik:+.3f} "
        f"(Monte Carlo SE {monte_carlo_se:.3f})",
        flush=True,
    )


def main(draw_count: int = 20_000, data_set_count: int = 1) -> None:
    for load_example in (datasets.cage_like, datasets.phq9_like):
        counts = load_example().counts()
        print_comparison(load_example.__name__, counts.positives, counts.totals, draw_count)
    for threshold_count in (4, 8, 27):
        for sd in (0.02, 0.05, 0.1):
            positives, totals, _ = typical_data_sets(
                threshold_count, data_set_count, seed=2, sd_threshold=sd
            )
            for data_set in zip(positives, totals, strict=True):
                print_comparison(f"{threshold_count} thresholds, σ_δ {sd}", *data_set, draw_count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
