"""The joint posterior mode of each study's random effects, and the curvature there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from metacurve.accuracy.bivariate.likelihood import (
    compute_curvature,
    multiply_vectors,
    solve_systems,
    sum_rows,
)
from metacurve.accuracy.bivariate.mode_search import NewtonStep, search_mode
from metacurve.accuracy.bivariate.nested.arms import ArmCounts
from metacurve.accuracy.bivariate.study_counts import compute_combined_logits
from metacurve.numerics.arrays import Floats


@dataclass(frozen=True)
class LinearPredictor:
    """The logits of ``arms`` as a function of the effects ``z`` (2, U) and ``e`` (2, V).

    Attributes
    ----------
    arms : ArmCounts
        The counts and the design matrix of V arms.
    fixed_logits : ndarray, shape (M, 2, V)
        The fixed-effect part of the logits.
    cholesky : ndarray, shape (2, 2, U)
        The Cholesky factor of the covariance of the study effects.
    tau : ndarray, shape (2, V)
        The study-by-test SDs, up to sign.
    """

    arms: ArmCounts
    fixed_logits: Floats
    cholesky: Floats
    tau: Floats

    @classmethod
    def from_parameters(cls, arms: ArmCounts, parameters: Floats) -> Self:
        """Create the linear predictor of ``arms`` from the (Q, U) ``parameters``."""
        term_count = len(arms.design)
        first_outcome_parameters, second_outcome_parameters = (
            parameters[: term_count + 2],
            parameters[term_count + 2 :],
        )
        cholesky = np.zeros((2, 2, parameters.shape[1]), parameters.dtype)
        cholesky[0, 0], cholesky[1] = (
            first_outcome_parameters[term_count],
            second_outcome_parameters[term_count:-1],
        )
        coefficients = arms.repeat_by_arm(
            np.array(
                [first_outcome_parameters[:term_count], second_outcome_parameters[:term_count]]
            )
        )
        fixed_logits = np.einsum("otv,tsv->sov", coefficients, arms.design)
        tau = arms.repeat_by_arm(
            np.array([first_outcome_parameters[-1], second_outcome_parameters[-1]])
        )
        return cls(arms, fixed_logits, cholesky, tau)

    def compute_offsets(self, z: Floats, e: Floats) -> Floats:
        """Compute the random effects ``L z + τ e`` on each arm's logits, shape (2, V)."""
        return self.arms.repeat_by_arm(multiply_vectors(self.cholesky, z)) + self.tau * e

    def backpropagate(self, gradient: Floats) -> tuple[Floats, Floats]:
        """Backpropagate a (2, V) ``gradient`` from the arms' logits to ``z`` and ``e``."""
        study_gradient = self.arms.sum_by_study(gradient)
        return multiply_vectors(self.cholesky.swapaxes(0, 1), study_gradient), self.tau * gradient


@dataclass(frozen=True)
class Curvature:
    """The negative Hessian of the log posterior, given the (2, V) binomial ``information``.

    Its block for ``e`` is diagonal, so eliminating ``e`` leaves a 2×2 system for each study.
    """

    predictor: LinearPredictor
    information: Floats

    @cached_property
    def diagonal(self) -> Floats:
        """The precision of ``e`` given ``z``, shape (2, V)."""
        return 1 + self.predictor.tau**2 * self.information

    @cached_property
    def shrinkage(self) -> Floats:
        """The decrease in the conditional mode of ``e`` per unit of study effect, shape (2, V)."""
        return self.predictor.tau * self.information / self.diagonal

    @cached_property
    def study_information(self) -> Floats:
        """The information on each study effect after eliminating ``e``, shape (2, U)."""
        return self.predictor.arms.sum_by_study(self.information / self.diagonal)

    @cached_property
    def schur_complement(self) -> Floats:
        """The marginal precision of ``z``, shape (2, 2, U)."""
        cholesky = self.predictor.cholesky
        return compute_curvature(cholesky[:, :, None] * cholesky[:, None], self.study_information)

    def solve_system(self, z_gradient: Floats, e_gradient: Floats) -> tuple[Floats, Floats]:
        """Apply the inverse curvature to ``z_gradient`` (2, U) and ``e_gradient`` (2, V)."""
        predictor = self.predictor
        reduced_gradient = z_gradient - predictor.backpropagate(self.shrinkage * e_gradient)[0]
        z = solve_systems(self.schur_complement, reduced_gradient)
        study_effects = predictor.arms.repeat_by_arm(multiply_vectors(predictor.cholesky, z))
        return z, e_gradient / self.diagonal - self.shrinkage * study_effects


def find_mode(
    predictor: LinearPredictor, *, tolerance: float, start: tuple[Floats, Floats] | None = None
) -> tuple[Floats, Floats, Curvature]:
    """Find the posterior modes ``z`` (2, U) and ``e`` (2, V) of ``predictor``, and the curvature.

    ``tolerance`` is that of ``search_mode``. ``start`` holds the initial ``z`` and ``e``, which by
    default are the modes of a normal approximation to the empirical logits.
    """
    arms, fixed_logits = predictor.arms, predictor.fixed_logits
    study_count = len(arms.first_arm_indices)
    if start is None:
        empirical_logits, precision = compute_combined_logits(arms.successes, arms.totals)
        start = Curvature(predictor, sum_rows(precision)).solve_system(
            *predictor.backpropagate(sum_rows(precision * (empirical_logits - fixed_logits)))
        )

    def split_effects(effects: Floats) -> tuple[Floats, Floats]:
        return effects[:, :study_count], effects[:, study_count:]

    def compute_step(effects: Floats) -> NewtonStep[Curvature]:
        z, e = split_effects(effects)
        probability = special.expit(fixed_logits + predictor.compute_offsets(z, e))
        expected_successes = arms.totals * probability
        curvature = Curvature(
            predictor, sum_rows(expected_successes - expected_successes * probability)
        )
        z_gradient, e_gradient = predictor.backpropagate(
            sum_rows(arms.successes - expected_successes)
        )
        z_gradient, e_gradient = z_gradient - z, e_gradient - e
        z_step, e_step = curvature.solve_system(z_gradient, e_gradient)
        squared_decrement = sum_rows(z_step * z_gradient)
        squared_decrement += arms.sum_by_study(sum_rows(e_step * e_gradient))
        return NewtonStep(np.concatenate([z_step, e_step], axis=1), squared_decrement, curvature)

    def compute_max_logit_change(step: Floats) -> Floats:
        logit_changes = np.maximum(*np.abs(predictor.compute_offsets(*split_effects(step))))
        return np.maximum.reduceat(logit_changes, arms.first_arm_indices)

    effects, curvature = search_mode(
        np.concatenate(start, axis=1),
        compute_step,
        compute_max_logit_change,
        tolerance=tolerance,
        study_indices=np.concatenate([np.arange(study_count), arms.study_indices]),
    )
    return *split_effects(effects), curvature
