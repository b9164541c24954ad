# Each job contains (data sets, studies, 2) arrays of successes and totals, and names its peers.
# Every peer returns the two mean logits and their standard errors.

suppressPackageStartupMessages({
  library(lme4)
  library(glmmTMB)
  library(TMB)
})
load_template("bivariate")

model_formula <- cbind(successes, failures) ~ 0 + se + sp + (0 + se + sp | study)

build_long_table <- function(successes, totals) {
  se <- rep(1:0, each = nrow(totals))
  data.frame(
    study = factor(rep(seq_len(nrow(totals)), 2)), se = se, sp = 1 - se,
    successes = c(successes), failures = c(totals - successes)
  )
}

peers <- list(
  glmer = function(successes, totals) {
    control <- glmerControl(optimizer = "bobyqa", calc.derivs = FALSE, check.conv.singular = "ignore")
    fit <- glmer(model_formula, build_long_table(successes, totals), binomial, control = control)
    c(fixef(fit), sqrt(diag(as.matrix(vcov(fit)))))
  },
  glmmTMB = function(successes, totals) {
    fit <- glmmTMB(model_formula, build_long_table(successes, totals), binomial)
    c(fixef(fit)$cond, sqrt(diag(vcov(fit)$cond)))
  },
  TMB = function(successes, totals) {
    start <- list(
      means = qlogis(colSums(successes) / colSums(totals)), factor = c(0.5, 0, 0.5), z = 0 * totals
    )
    data <- list(successes = successes, totals = totals)
    objective <- MakeADFun(data, start, random = "z", DLL = "bivariate", silent = TRUE)
    fit <- nlminb(objective$par, objective$fn, objective$gr)
    information <- optimHess(fit$par, objective$fn, objective$gr)
    c(fit$par[1:2], sqrt(diag(solve(information)))[1:2])
  }
)

output <- lapply(input, function(job) {
  sapply(job$peers, simplify = FALSE, function(name) {
    run_peer <- function(i) suppressWarnings(peers[[name]](job$successes[i, , ], job$totals[i, , ]))
    run_peer(1)
    timing <- system.time(estimates <- t(sapply(seq_len(dim(job$totals)[1]), run_peer)))
    list(seconds = sum(timing[c("user.self", "sys.self")]), logits = unname(estimates[, 1:2]))
  })
})
