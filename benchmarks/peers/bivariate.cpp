// The bivariate binomial model, with standard normal random effects and a Cholesky factor.
#include <TMB.hpp>

template <class Type>
Type objective_function<Type>::operator()() {
  DATA_MATRIX(successes);
  DATA_MATRIX(totals);
  PARAMETER_VECTOR(means);
  PARAMETER_VECTOR(factor);
  PARAMETER_MATRIX(z);

  Type negative_loglik = 0;
  for (int i = 0; i < successes.rows(); i++) {
    Type logit_sensitivity = means(0) + factor(0) * z(i, 0);
    Type logit_specificity = means(1) + factor(1) * z(i, 0) + factor(2) * z(i, 1);
    negative_loglik -= dbinom_robust(successes(i, 0), totals(i, 0), logit_sensitivity, true);
    negative_loglik -= dbinom_robust(successes(i, 1), totals(i, 1), logit_specificity, true);
    negative_loglik -=
        dnorm(z(i, 0), Type(0), Type(1), true) + dnorm(z(i, 1), Type(0), Type(1), true);
  }
  return negative_loglik;
}
