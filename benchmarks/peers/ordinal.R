# Fit the published ordinal model by TMB's Laplace approximation, starting from the pooled table.

library(TMB)
load_template("ordinal")

compute_pooled_logits <- function(counts) {
  positives <- rev(cumsum(rev(colSums(counts) + 0.1)))
  qlogis(positives[-1] / positives[1])
}

fit_model <- function(diseased, non_diseased) {
  xi <- compute_pooled_logits(non_diseased)
  roc_line <- unname(coef(lm(compute_pooled_logits(diseased) ~ xi)))
  start <- list(
    alpha = roc_line[1], beta = roc_line[2], first_xi = xi[1], log_gaps = log(-diff(xi)),
    cholesky = c(0.5, 0, 0.5), sd_threshold = 0.05,
    z = matrix(0, nrow(non_diseased), length(xi) + 2)
  )
  data <- list(diseased = diseased, non_diseased = non_diseased)
  model <- MakeADFun(data, start, random = "z", DLL = "ordinal", silent = TRUE)
  optimum <- suppressWarnings(nlminb(model$par, model$fn, model$gr))
  report <- sdreport(model)
  list(
    logits = matrix(report$value, ncol = 2), se = matrix(report$sd, ncol = 2),
    sd_threshold = abs(unname(optimum$par["sd_threshold"])),
    converged = optimum$convergence == 0 && report$pdHess
  )
}

fit_data_sets <- function(counts) {
  lapply(seq_len(dim(counts)[1]), function(i) fit_model(counts[i, , 1, ], counts[i, , 2, ]))
}

output <- if (input$timed) {
  list(seconds = measure_cpu_seconds(function() fit_data_sets(input$score_counts), repeats = 1))
} else {
  list(fits = fit_data_sets(input$score_counts))
}
