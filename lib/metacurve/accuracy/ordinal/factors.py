"""A study's multinomial likelihood as a product of univariate log-concave factors.

For the logistic F, a score between thresholds with logits a > b has the probability
F(a) − F(b) = F(a) · (1 − F(b)) · (1 − exp(b − a)). Collecting terms leaves a *logit factor*
F^above · (1 − F)^below at each threshold, and a *gap factor* for each distance between thresholds,
which also imposes the constraint that the distance is positive.
"""

from typing import NamedTuple

import numpy as np

from metacurve.numerics.arrays import Floats
from metacurve.numerics.expectation_propagation import Marginals, Sites, TiltedMoments
from metacurve.numerics.quadrature import get_hermite_rule, get_legendre_rule

LOGIT_NODE_COUNT = 16
GAP_NODE_COUNT = 30
INTEGRATION_HALF_WIDTH = 6.8
"""The half-width of the range of integration about the mode, in SDs of the square root of a gap."""


class FactorCounts(NamedTuple):
    """The numbers of patients in each factor. The last axis indexes the factors.

    Attributes
    ----------
    counts_above, counts_below : ndarray
        For logit factors, the counts in the categories just above and just below the threshold.
    diseased_counts, non_diseased_counts : ndarray
        For gap factors, the counts of scores within the gap.
    """

    counts_above: Floats
    counts_below: Floats
    diseased_counts: Floats
    non_diseased_counts: Floats


class StudyFactors:
    """The exact factors of P studies for expectation propagation: logit factors, then gap factors.

    Parameters
    ----------
    counts : FactorCounts
        The patient counts of each factor.
    beta : ndarray, shape (P, 1)
        The slope β of the ROC line.
    gap_scale : ndarray, shape (P, gap factors)
        The location parameter of each gap, which is close to its mean.
    tilt_rate : ndarray, shape (P, gap factors)
        The rate of the exponential tilt in each gap's prior distribution. See :mod:`.parameters`.
    """

    def __init__(
        self, counts: FactorCounts, beta: Floats, gap_scale: Floats, tilt_rate: Floats
    ) -> None:
        self.counts, self.beta, self.gap_scale, self.tilt_rate = counts, beta, gap_scale, tilt_rate
        self.logit_factor_count = counts.counts_above.shape[1]
        self._logit_totals = counts.counts_above + counts.counts_below
        # A gap factor that only pads the array has no patients and no tilt, so its site is zero.
        self._is_active_gap = (tilt_rate + counts.diseased_counts + counts.non_diseased_counts) > 0
        self.max_site_precision = _concatenate_factors(
            self._logit_totals / 4, np.where(self._is_active_gap, np.inf, 0.0)
        )
        self.negligible_precision = _concatenate_factors(
            np.ones_like(self._logit_totals), gap_scale**-2
        )

    def compute_initial_sites(self, logits: Floats) -> Sites:
        """Compute initial sites from a second-order Taylor expansion of each log factor.

        Logit factors are expanded about ``logits`` (P, logit factors), and gap factors about
        ``gap_scale``.
        """
        probability = 1 / (1 + np.exp(-logits))
        gap_slope, gap_exponent = self._differentiate_gap_factors(self.gap_scale)
        barrier_exponent = self.tilt_rate * self.gap_scale
        precision = _concatenate_factors(
            self._logit_totals * probability * (1 - probability),
            (gap_exponent + barrier_exponent) / self.gap_scale**2,
        )
        logit_slope = self.counts.counts_above - self._logit_totals * probability
        slope = _concatenate_factors(logit_slope, gap_slope)
        return Sites(precision, slope + precision * _concatenate_factors(logits, self.gap_scale))

    def compute_tilted_moments(self, marginals: Marginals) -> TiltedMoments:
        """Compute each factor's tilted moments by quadrature, from the Gaussian ``marginals``."""
        moments = np.empty((5, *marginals.mean.shape))
        log_scale = np.empty(marginals.mean.shape)
        logit_columns = np.s_[..., : self.logit_factor_count]
        gap_columns = np.s_[..., self.logit_factor_count :]
        for integrate_factors, factor_columns in (
            (self._integrate_logit_factors, logit_columns),
            (self._integrate_gap_factors, gap_columns),
        ):
            selected_marginals = Marginals._make(array[factor_columns] for array in marginals)
            integrate_factors(
                selected_marginals, moments[factor_columns], log_scale[factor_columns]
            )
        first_moment, second_moment, third_moment, fourth_moment = moments[1:] / moments[0]
        variance = np.maximum(
            second_moment - first_moment * first_moment, 1e-6 * marginals.variance
        )
        log_normalizer = log_scale + np.log(moments[0])
        tilted_moments = TiltedMoments(
            log_normalizer,
            first_moment,
            variance,
            third_moment,
            fourth_moment - 3 * second_moment**2,
        )
        if not self._is_active_gap.all():
            is_padding = ~self._is_active_gap
            for moment in tilted_moments:
                np.copyto(moment[gap_columns], 0.0, where=is_padding)
            np.copyto(variance[gap_columns], marginals.variance[gap_columns], where=is_padding)
        return tilted_moments

    def _integrate_logit_factors(
        self, marginals: Marginals, moments: Floats, log_scale: Floats
    ) -> None:
        """Integrate the tilted logit factors by Gauss–Hermite quadrature over ``marginals``.

        The rule has ``LOGIT_NODE_COUNT`` nodes. ``moments`` (5, P, factors) receives the
        unnormalized moments of order 0 to 4, and ``log_scale`` the log of the factor by which they
        are divided.
        """
        mean, variance, site_slope, site_precision = marginals
        nodes, weights = get_hermite_rule(LOGIT_NODE_COUNT)
        offsets = nodes[:, None, None] * np.sqrt(variance)
        log_integrand = (0.5 * site_precision) * offsets
        log_integrand += self.counts.counts_above - site_slope
        log_integrand *= offsets
        log_integrand -= self._logit_totals * np.log(1 + np.exp(offsets + mean))
        _accumulate_moments(offsets, log_integrand, weights[:, None, None], moments, log_scale)
        log_scale += self.counts.counts_above * mean

    def _integrate_gap_factors(
        self, marginals: Marginals, moments: Floats, log_scale: Floats
    ) -> None:
        """Integrate the tilted gap factors of ``marginals`` by Gauss–Legendre quadrature in √gap.

        The outputs ``moments`` and ``log_scale`` are as in ``_integrate_logit_factors``. The rule
        has ``GAP_NODE_COUNT`` nodes. As a function of √gap, the integrand is smooth even for
        fractional counts.
        """
        mean, variance, site_slope, site_precision = marginals
        cavity_precision = np.maximum(1 / variance - site_precision, 0)
        decay_rate = site_slope + self.tilt_rate
        lower_limit, range_width = self._find_integration_range(mean, cavity_precision, decay_rate)
        nodes, weights = get_legendre_rule(GAP_NODE_COUNT)
        sqrt_gap = nodes[:, None, None] * range_width + lower_limit
        gap = sqrt_gap * sqrt_gap
        offsets = gap - mean
        log_integrand = (-0.5 * cavity_precision) * offsets
        log_integrand -= decay_rate
        log_integrand *= offsets
        log_integrand += self.counts.diseased_counts * np.log(-np.expm1(gap * -self.beta))
        log_integrand += self.counts.non_diseased_counts * np.log(-np.expm1(-gap))
        gap_weights = sqrt_gap * weights[:, None, None]
        _accumulate_moments(offsets, log_integrand, gap_weights, moments, log_scale)
        log_scale += np.log(range_width * np.sqrt((2 / np.pi) / variance)) - self.tilt_rate * mean

    def _find_integration_range(
        self, mean: Floats, cavity_precision: Floats, decay_rate: Floats
    ) -> tuple[Floats, Floats]:
        """Find the lower limit and the width of the range of integration over √gap.

        The integrand is the gap factor times exp(−``decay_rate`` · d − ``cavity_precision`` · d² /
        2), where d is the gap minus ``mean``. Approximating the factor by a gamma kernel gives the
        mode, and the range extends ``INTEGRATION_HALF_WIDTH`` SDs on each side, truncated at 0.
        """
        expansion_point = np.maximum(mean, 0.05 * self.gap_scale)
        slope, exponent = self._differentiate_gap_factors(expansion_point)
        kernel_rate = slope - exponent / expansion_point - decay_rate + cavity_precision * mean
        sqrt_gap_exponent = 2 * exponent + 1
        # This form of the quadratic formula avoids cancellation for either sign of kernel_rate.
        stable_root_term = np.sqrt(
            kernel_rate * kernel_rate + 2 * sqrt_gap_exponent * cavity_precision
        ) + np.abs(kernel_rate)
        mode = np.where(
            kernel_rate > 0,
            stable_root_term / (2 * cavity_precision),
            sqrt_gap_exponent / stable_root_term,
        )
        curvature = 2 * sqrt_gap_exponent / mode + 4 * cavity_precision * mode
        half_width = INTEGRATION_HALF_WIDTH / np.sqrt(curvature)
        center = np.sqrt(mode)
        lower_limit = np.maximum(center - half_width, 0)
        return lower_limit, center + half_width - lower_limit

    def _differentiate_gap_factors(self, gap: Floats) -> tuple[Floats, Floats]:
        """Return f′(``gap``) and −``gap``² · f″(``gap``), where f is the log of each gap factor."""
        diseased_score = self.beta / np.expm1(self.beta * gap)
        non_diseased_score = 1 / np.expm1(gap)
        diseased_slope = self.counts.diseased_counts * diseased_score
        non_diseased_slope = self.counts.non_diseased_counts * non_diseased_score
        curvature = diseased_slope * (diseased_score + self.beta)
        curvature += non_diseased_slope * (non_diseased_score + 1)
        return diseased_slope + non_diseased_slope, curvature * gap * gap


def _accumulate_moments(
    offsets: Floats, log_integrand: Floats, weights: Floats, moments: Floats, log_scale: Floats
) -> None:
    """Integrate powers 0 to 4 of ``offsets`` times exp(``log_integrand``), into ``moments``.

    ``weights`` are the quadrature weights of the nodes on axis 0. ``log_scale`` receives the
    maximum of ``log_integrand``, and ``moments`` is divided by its exponential. ``log_integrand``
    is overwritten.
    """
    log_scale[...] = max_log_integrand = log_integrand.max(axis=0)
    log_integrand -= max_log_integrand
    moment_terms = np.exp(log_integrand, out=log_integrand)
    for power in range(5):
        moment_terms *= offsets if power else weights
        moments[power] = moment_terms.sum(axis=0)


def _concatenate_factors(logit_values: Floats, gap_values: Floats) -> Floats:
    return np.concatenate([logit_values, gap_values], axis=1)
