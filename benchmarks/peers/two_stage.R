# Fit stage two by metafor::rma.mv, to the given logits and within-study covariances.

fit_model <- function(case) {
  rows <- data.frame(y = case$logit, study = case$study, outcome = factor(case$outcome))
  blocks <- lapply(case$covariances, as.matrix)
  metafor::rma.mv(
    y, blocks, mods = case$design, intercept = FALSE, random = ~ outcome | study, data = rows,
    struct = case$struct, method = case$method, sparse = case$sparse
  )
}

run_case <- function(case) {
  seconds <- system.time(model <- fit_model(case))[["user.self"]]
  if (case$repeats > 0) seconds <- measure_cpu_seconds(function() fit_model(case), case$repeats)
  list(
    means = as.vector(model$beta), se = model$se, between = unname(model$G),
    loglik = as.numeric(logLik(model)), seconds = seconds
  )
}

invisible(loadNamespace("metafor"))
invisible(loadNamespace("Matrix"))
output <- lapply(input, run_case)
