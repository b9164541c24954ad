"""Plot the prior against the posterior of each parameter of a Bayesian fit."""

from typing import cast

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from metacurve import plotting
from metacurve.accuracy.bivariate.bayes.fit import BayesianBivariateFit
from metacurve.accuracy.bivariate.bayes.parameters import compute_level_logits, get_scale_masks
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.accuracy.latent_class import LatentClassFit
from metacurve.accuracy.latent_class.tables import CLASS_NAMES
from metacurve.accuracy.plots.style import get_color, get_line_style
from metacurve.accuracy.plots.validation import require_type
from metacurve.accuracy.pooled import OUTCOMES
from metacurve.errors import DataError
from metacurve.formatting import truncate_text
from metacurve.numerics.arrays import Floats
from metacurve.numerics.sobol import iterate_sobol_blocks
from metacurve.validation import validate_options

PRIOR_DRAW_COUNT = 2**14
BIN_COUNT = 400
COLUMN_COUNT = 3
PANEL_SIZE = 2.6, 2.1

type Panel = tuple[str, Floats, dict[int, Floats], tuple[float, float]]
"""An axis label, the prior draws, the posterior draws by level index, and the axis limits."""


@validate_options
def plot_prior_posterior(
    fit: BayesianBivariateFit | LatentClassFit, *, threshold: float | None = None
) -> Figure:
    """Plot the prior and posterior densities of pooled accuracy, the SDs and the correlation.

    A posterior that resembles its prior shows that the data say little about that parameter. For
    a latent class fit, the panels are each reference standard's accuracy and any dependence.

    Parameters
    ----------
    fit : BayesianBivariateFit or LatentClassFit
        The result of ``fit_bivariate(data, method="bayes")`` or of :func:`fit_latent_class`.
    threshold : float, optional
        The threshold to plot, if a bivariate fit has several.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each parameter, with a posterior curve for each covariate level.

    Raises
    ------
    DataError
        If ``fit`` is not Bayesian, or ``threshold`` does not select one threshold.
    """
    if isinstance(fit, LatentClassFit):
        return _draw_panels(_build_reference_panels(fit), ("",), column_count=2)
    require_type(fit, BayesianBivariateFit, 'a fit with method="bayes"')
    if threshold is not None:
        return plot_prior_posterior(cast(BayesianBivariateFit, fit.at(threshold)))
    if len(fit.estimates().thresholds) > 1:
        raise DataError("Select one threshold to plot, with threshold=.", options=("threshold",))
    panels = _build_panels(fit)
    return _draw_panels(panels, fit.estimates().labels, min(COLUMN_COUNT, len(panels)))


def _draw_panels(panels: list[Panel], labels: tuple[str, ...], column_count: int) -> Figure:
    row_count = -(-len(panels) // column_count)
    figure = plt.figure(
        figsize=(PANEL_SIZE[0] * column_count, PANEL_SIZE[1] * row_count + 0.4),
        layout="constrained",
    )
    with plt.style.context(plotting.STYLE):
        for panel_index, panel in enumerate(panels):
            _draw_panel(figure.add_subplot(row_count, column_count, panel_index + 1), panel, labels)
        handles = {
            label: handle
            for ax in figure.axes
            for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
        figure.legend(
            handles.values(),
            handles,
            loc="outside lower center",
            ncols=column_count,
            fontsize="small",
        )
    return figure


def _build_panels(fit: BayesianBivariateFit) -> list[Panel]:
    """Build the panels of ``fit``. The level index −1 marks a parameter that all levels share."""
    sample = fit.get_sample()
    parameterization, posterior = sample.parameterization, sample.resampled_parameters
    model = parameterization.model
    uniforms = next(iterate_sobol_blocks(parameterization.score_count, PRIOR_DRAW_COUNT, seed=0))
    prior = parameterization.transform_scores(special.ndtri(uniforms))
    prior_accuracy, posterior_accuracy = (
        special.expit(compute_level_logits(model, parameters)) for parameters in (prior, posterior)
    )
    panels: list[Panel] = []
    for outcome, outcome_name in enumerate(OUTCOMES):
        if level_indices := np.flatnonzero(sample.has_logit[:, outcome]).tolist():
            curves = {index: posterior_accuracy[:, index, outcome] for index in level_indices}
            prior_draws = prior_accuracy[:, level_indices, outcome].ravel()
            panels.append((f"Pooled {outcome_name}", prior_draws, curves, (0, 1)))
    sd_mask, correlation_mask = get_scale_masks(model)
    for label, column_indices in _list_scale_columns(model).items():
        first_index = next(iter(column_indices.values()))
        curves = {level_index: posterior[:, index] for level_index, index in column_indices.items()}
        if sd_mask[first_index]:
            max_sd = max(1, 1.3 * np.quantile(list(curves.values()), 0.975))
            panels.append((label, prior[:, first_index], curves, (0, max_sd)))
        elif correlation_mask[first_index]:
            panels.append((label, prior[:, first_index], curves, (-1, 1)))
    return panels


def _build_reference_panels(fit: LatentClassFit) -> list[Panel]:
    """Build the panels of the accuracy and dependence of each reference standard of ``fit``."""
    problem, draws = fit.problem, fit.posterior.draws
    scores = special.ndtri(next(iterate_sobol_blocks(2, PRIOR_DRAW_COUNT, seed=0)))
    panels: list[Panel] = []
    for index, reference_label in enumerate(fit.reference_labels):
        means, sds = problem.reference_prior[..., index]
        prior_logits = means + sds * scores
        prior = special.expit(prior_logits[prior_logits.sum(axis=1) > 0])
        posterior = special.expit(draws.reference_logits[..., index])
        min_accuracy = np.quantile(np.vstack([prior, posterior]), 0.001, axis=0)
        name = plotting.literal(truncate_text(reference_label, 34))
        for outcome, outcome_name in enumerate(OUTCOMES):
            label, curves = f"{name}\n{outcome_name}", {-1: posterior[:, outcome]}
            panels.append((label, prior[:, outcome], curves, (min_accuracy[outcome], 1)))
        for outcome, class_name in enumerate(CLASS_NAMES if problem.dependence_scale else ()):
            label = f"Log odds ratio between tests,\n{class_name}"
            prior_draws = problem.dependence_scale * np.abs(scores[:, outcome])
            curves = {-1: draws.dependence[:, outcome, index]}
            panels.append((label, prior_draws, curves, (0, 4 * problem.dependence_scale)))
    return panels


def _list_scale_columns(model: ModelSpecification) -> dict[str, dict[int, int]]:
    """Map the label of each SD and correlation of ``model`` to its column for each level index."""
    group_indices = dict(enumerate(model.level_group_indices)) if model.group_count > 1 else {-1: 0}
    labels = "Correlation", *(f"SD of logit {outcome_name}" for outcome_name in OUTCOMES)
    columns = {
        label: {
            level_index: 3 * (group_index - model.group_count) + offset
            for level_index, group_index in group_indices.items()
        }
        for label, offset in zip(labels, (2, 0, 1), strict=True)
    }
    for outcome_name, tau_index in zip(OUTCOMES, model.tau_indices, strict=False):
        columns[f"Study-by-test SD, {outcome_name}"] = {-1: tau_index}
    return columns


def _draw_panel(ax: Axes, panel: Panel, level_labels: tuple[str, ...]) -> None:
    label, prior_draws, curves, limits = panel
    x, prior_density = _estimate_density(prior_draws, limits)
    ax.fill_between(x, prior_density, color="0.82", linewidth=0, label="Prior")
    max_density = np.quantile(prior_density, 0.9)
    for level_index, draws in curves.items():
        density = _estimate_density(draws, limits)[1]
        max_density = max(max_density, density.max())
        is_shared = level_index < 0 and len(level_labels) > 1
        level_label = "" if is_shared else level_labels[level_index]
        ax.plot(
            x,
            density,
            color="black" if is_shared else get_color(max(level_index, 0)),
            linestyle=get_line_style(max(level_index, 0)),
            label=plotting.literal(f"Posterior, {level_label}".removesuffix(", ")),
        )
    ax.set(xlabel=label, xlim=limits, ylim=(0, 1.15 * max_density), yticks=[])
    ax.spines["left"].set_visible(False)


def _estimate_density(draws: Floats, limits: tuple[float, float]) -> tuple[Floats, Floats]:
    """Return grid points within ``limits``, and a local linear kernel density of ``draws``.

    Reflection would flatten the density at a limit, where that of a correlation falls to 0.
    """
    bin_counts, edges = np.histogram(draws, BIN_COUNT, limits)
    bin_width = edges[1] - edges[0]
    interquartile_range = np.ptp(np.quantile(draws, [0.25, 0.75]))
    bandwidth = np.clip(interquartile_range / 7 / bin_width, 0.5, BIN_COUNT / 25)
    offsets = (np.arange(BIN_COUNT) - np.arange(BIN_COUNT)[:, None]) / bandwidth
    kernel = np.exp(-(offsets**2) / 2)
    first_moment, second_moment = (np.vecdot(kernel, offsets**power)[:, None] for power in (1, 2))
    kernel *= second_moment - first_moment * offsets
    density = np.maximum(kernel @ bin_counts / kernel.sum(axis=1), 0) / (len(draws) * bin_width)
    return edges[:-1] + bin_width / 2, density
