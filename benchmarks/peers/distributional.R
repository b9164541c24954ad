# Fit the distributional model by TMB's Laplace approximation, with standard errors.

load_template("distributional")

fit_model <- function(cells) {
  initial_location <- mean(cells$cutpoints) + c(0.3, -0.3)
  initial_values <- list(
    location = initial_location, log_scale = log(c(0.4, 0.4)), log_sd = log(c(0.3, 0.3)),
    fisher_z = 0,
    study_location = matrix(initial_location, max(cells$study_index) + 1, 2, byrow = TRUE)
  )
  model <- TMB::MakeADFun(
    cells, initial_values, random = "study_location", DLL = "distributional", silent = TRUE
  )
  optimum <- nlminb(model$par, model$fn, model$gr)
  report <- TMB::sdreport(model, optimum$par)
  list(logits = unname(report$value), se = report$sd)
}

output <- lapply(input, function(cells) {
  c(fit_model(cells), seconds = measure_cpu_seconds(function() fit_model(cells)))
})
