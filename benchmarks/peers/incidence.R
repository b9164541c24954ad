# The twelve incidence models by TMB: one start each, with standard errors.

load_template("incidence")
psi_start <- c(0, 0.2, 1.1, 1)
psi_lower <- c(0, -18 / 19, 1, -38.28)
psi_upper <- c(0, 18, 10, 38.28)

# Return the location, the log shape and psi at the maximum.
fit_model <- function(review, distribution, copula) {
  free <- c(TRUE, distribution > 0, copula > 0)
  proportion <- sum(review$events) / sum(review$patients)
  start <- list(
    location = if (distribution == 2) qnorm(proportion) else log(-log1p(-proportion)),
    log_shape = 0,
    psi = psi_start[copula + 1]
  )
  model <- TMB::MakeADFun(
    c(review, distribution = distribution, copula = copula), start,
    map = lapply(start[!free], function(x) factor(NA)), DLL = "incidence", silent = TRUE
  )
  optimum <- suppressWarnings(try(nlminb(
    model$par, model$fn, model$gr,
    lower = c(-Inf, log(0.1), psi_lower[copula + 1])[free],
    upper = c(Inf, log(10), psi_upper[copula + 1])[free]
  ), silent = TRUE))
  estimates <- unlist(start)
  if (is.list(optimum)) {
    estimates[free] <- optimum$par
    try(solve(optimHess(optimum$par, model$fn, model$gr)), silent = TRUE)
  }
  estimates
}

fit_all_models <- function(review) t(sapply(0:11, function(k) fit_model(review, k %% 3, k %/% 3)))

compute_logliks <- function(review, estimates) {
  sapply(0:11, function(k) {
    model <- TMB::MakeADFun(
      c(review, distribution = k %% 3, copula = k %/% 3),
      list(location = 0, log_shape = 0, psi = 1), type = "Fun", DLL = "incidence", silent = TRUE
    )
    -model$env$f(estimates[k + 1, ], type = "double")
  })
}

# Both programs' estimates are compared under a finer quadrature than the timed fits use.
output <- lapply(input, function(case) {
  list(
    loglik = cbind(
      compute_logliks(case$fine_review, fit_all_models(case$review)),
      compute_logliks(case$fine_review, case$estimates)
    ),
    seconds = measure_cpu_seconds(function() fit_all_models(case$review), repeats = 1)
  )
})
