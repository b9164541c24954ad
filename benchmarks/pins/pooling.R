# Compute pooled estimates and 95% limits with the defaults of metafor, for each set of trials.

suppressPackageStartupMessages(library(metafor))

extract_interval <- function(fit) c(fit$beta[[1]], fit$ci.lb, fit$ci.ub)

output <- lapply(input, function(trials) suppressWarnings(with(trials, {
  pool_counts <- function(estimator, ...) {
    extract_interval(estimator(ai = y1, n1i = n1, ci = y0, n2i = n0, ...))
  }
  pool_rates <- function(estimator, ...) {
    fit <- estimator(measure = "IRR", x1i = y1, t1i = n1 * d1, x2i = y0, t2i = n0 * d0, ...)
    extract_interval(fit)
  }
  list(
    "mantel_haenszel risk_ratio" = exp(pool_counts(rma.mh, measure = "RR")),
    "mantel_haenszel odds_ratio" = exp(pool_counts(rma.mh, measure = "OR")),
    "mantel_haenszel risk_difference" = pool_counts(rma.mh, measure = "RD"),
    "mantel_haenszel rate_ratio" = exp(pool_rates(rma.mh)),
    "peto odds_ratio" = exp(pool_counts(rma.peto)),
    "poisson rate_ratio" = exp(pool_rates(rma.glmm, method = "EE"))
  )
})))
