"""The public function that fits the bivariate model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from metacurve.accuracy.bivariate.batch import build_pooled, compute_posterior, estimate_dataset
from metacurve.accuracy.bivariate.bayes.fit import fit_posterior
from metacurve.accuracy.bivariate.bayes.priors import Priors, resolve_priors
from metacurve.accuracy.bivariate.diagnostics import needs_subgroup_effects
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.accuracy.bivariate.result import BivariateFit, build_fit
from metacurve.accuracy.bivariate.threshold_pooling import (
    apply_threshold_pooling,
)
from metacurve.accuracy.bivariate.weights import compute_design_effects, estimate_weighted_dataset
from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.effects import require_estimable, require_residual_df
from metacurve.accuracy.options import (
    ActsOn,
    BivariateCovariance,
    Integration,
    Interval,
    Method,
    RandomEffects,
)
from metacurve.accuracy.summaries.own_thresholds import has_own_thresholds
from metacurve.errors import DataError
from metacurve.validation import require_integer, validate_options


@validate_options
def fit_bivariate(
    data: AccuracyData,
    *,
    covariates: str | Sequence[str] | None = None,
    acts_on: ActsOn = "both",
    covariance: BivariateCovariance | None = None,
    random_effects: RandomEffects = "correlated",
    integration: Integration = "quadrature",
    interval: Interval = "auto",
    pool_thresholds: bool | None = None,
    method: Method = "ml",
    priors: Priors | Mapping[str, Any] | None = None,
    seed: int = 0,
) -> BivariateFit:
    """Fit the bivariate random-effects model, separately at each threshold.

    This is a generalised linear mixed model. True positives and true negatives are binomial, given
    a study's two logits, and the logits are bivariate normal between studies. There is no
    continuity correction. An SD of 0 or a correlation of ±1 is a valid estimate. With sparse data
    the maximum likelihood fit is simplified in this order, always with a note:

    1. With two studies, the correlation is fixed at 0.
    2. With no false negatives (or no false positives), that outcome's SD is also fixed at 0. Its
       estimate is 100%, and its lower limit is at most the exact binomial one.
    3. With one study, both SDs are fixed at 0, and the limits are exact binomial limits.

    With sampling weights, each standard error is the larger of the model-based and sandwich
    estimates. A refit to effective sample sizes estimates the bias due to the weights. Under the
    default ``interval``, that refit is reported if the bias exceeds a quarter of a standard error.
    Otherwise the variance includes the squared bias.

    Parameters
    ----------
    data : AccuracyData
        The result of :func:`read`.
    covariates : str or list of str, optional
        The columns for meta-regression, at the level of the study, the test or the patient. Results
        from one study share its random effects.
    acts_on : {"both", "sensitivity", "specificity"}
        The outcomes that depend on the covariates.
    covariance : {"nested", "shared", "separate"}, optional
        ``"nested"`` adds random effects for each test within a study, so that differences between
        tests vary between studies. Without a ``test`` covariate, it adds them for each level of the
        categorical covariates. ``"shared"`` has study effects only. ``"separate"`` estimates the
        SDs and the correlation separately for each level. The default is ``"nested"`` if a study
        has several tests or, under the default ``interval``, several subgroups. It is
        ``"separate"`` for tests with several thresholds each, on different scales, and otherwise
        ``"shared"``.
    random_effects : {"correlated", "uncorrelated", "sensitivity", "specificity", "none"}
        A simpler model for sparse data. ``"uncorrelated"`` fixes the correlation at 0.
        ``"sensitivity"`` and ``"specificity"`` give only that outcome a random effect. ``"none"``
        is the fixed-effect logistic model. An outcome without a random effect has Wald limits.
    integration : {"quadrature", "laplace"}
        ``"quadrature"`` is adaptive Gauss–Hermite quadrature, with nodes added until two successive
        rules agree. ``"laplace"`` is the approximation that lme4 and glmmTMB use.
    interval : {"auto", "t", "wald"}
        ``"t"`` uses Student's t, with degrees of freedom equal to the number of studies minus the
        number of the outcome's coefficients. ``"auto"`` does the same if there are effectively 12
        or more studies per coefficient. With 6 or fewer, as with one dominant study or accuracy
        near 100%, its limits are posterior quantiles under weakly informative priors, and in
        between it interpolates. With few errors, the limit towards 50% extends to the exact
        binomial one. In a nested model, comparisons and likelihood-ratio tests have their own
        small-sample corrections. ``"wald"`` reproduces lme4 and Stata, and its intervals are too
        narrow with few studies.
    pool_thresholds : bool, optional
        ``True`` pools one row per study regardless of its threshold; a study with several
        thresholds contributes the one nearest to the most often reported. ``False`` fits each
        threshold. The default pools if every study has one threshold, fits each threshold if over a
        quarter have several, and otherwise raises ``DataError``.
    method : {"ml", "bayes"}
        Maximum likelihood, or posterior medians and credible intervals by importance sampling.
    priors : Priors or dict, optional
        The priors of ``method="bayes"``, or the arguments of :class:`Priors`, such as
        ``{"sensitivity": (0.6, 0.95)}``. The default priors are weakly informative.
    seed : int
        The seed of the importance sampler. Equal seeds give equal results.

    Returns
    -------
    BivariateFit
        A :class:`BayesianBivariateFit` if ``method`` is ``"bayes"``.

    Raises
    ------
    DataError
        If an option is invalid, the covariates are collinear or too many for the studies, or the
        choice of ``pool_thresholds`` is ambiguous.
    """
    require_integer("seed", seed, minimum=0)
    if method == "ml" and priors is not None:
        raise DataError('priors= needs method="bayes".', options=("priors", "method"))
    if method == "bayes" and interval != "auto":
        raise DataError(
            f'interval="{interval}" is for method="ml". A Bayesian fit has credible intervals.',
            options=("interval", "method"),
        )
    resolved_priors = resolve_priors(priors)
    options = {
        "covariates": covariates,
        "acts_on": acts_on,
        "covariance": covariance,
        "random_effects": random_effects,
        "integration": integration,
        "interval": interval,
        "pool_thresholds": pool_thresholds,
        "method": method,
        "priors": priors,
        "seed": seed,
    }
    counts = apply_threshold_pooling(data.counts(covariates), pool_thresholds)
    require_estimable(counts, acts_on)
    if len(counts.studies) > 1 and random_effects != "none":
        require_residual_df(counts, acts_on)
    if covariance is None and has_own_thresholds(counts):
        covariance = "separate" if counts.design.levels.shape[1] == 1 else "shared"
    can_select_model = covariance is None and interval == "auto" and random_effects != "none"
    if can_select_model and needs_subgroup_effects(counts):
        covariance = "nested"
    model = ModelSpecification.from_design(
        counts.design,
        acts_on=acts_on,
        covariance=covariance,
        integration=integration,
        interval_method=interval,
        random_effects=random_effects,
    )
    positives, totals = counts.positives, counts.totals
    estimate_model = partial(estimate_dataset, positives=positives, totals=totals)
    if data.weighted:
        squared_weights = apply_threshold_pooling(data.squared_weights(covariates), pool_thresholds)
        design_effects = compute_design_effects(counts, squared_weights)
        estimate_model = partial(
            estimate_weighted_dataset, counts=counts, design_effects=design_effects
        )
        positives, totals = positives / design_effects[:, None], totals / design_effects[:, None]
    estimates = estimate_model(model)
    posterior = compute_posterior(model, positives, totals, estimates) if method == "ml" else None
    pooled = build_pooled(estimates, counts.design.levels, counts.thresholds, posterior)
    fit = build_fit(model, counts, estimates, pooled, data, options=options, fitter=fit_bivariate)
    return fit if method == "ml" else fit_posterior(fit, positives, totals, resolved_priors)
