// Log-logistic scores with bivariate normal locations, and multinomial counts between thresholds.
#include <TMB.hpp>

template <class Type>
Type objective_function<Type>::operator()() {
  DATA_IVECTOR(study_index);
  DATA_IVECTOR(group_index);
  DATA_VECTOR(counts);
  DATA_VECTOR(low);  // The log thresholds at the endpoints of each non-empty cell.
  DATA_VECTOR(high);
  DATA_IVECTOR(is_low_unbounded);
  DATA_IVECTOR(is_high_unbounded);
  DATA_VECTOR(cutpoints);
  PARAMETER_VECTOR(location);
  PARAMETER_VECTOR(log_scale);
  PARAMETER_VECTOR(log_sd);
  PARAMETER(fisher_z);
  PARAMETER_MATRIX(study_location);  // A row per study and a column per disease group.

  vector<Type> scale = exp(log_scale), sd = exp(log_sd);
  Type rho = tanh(fisher_z), loglik = 0;
  for (int i = 0; i < study_location.rows(); i++) {
    Type conditional_mean =
        location(1) + rho * sd(1) / sd(0) * (study_location(i, 0) - location(0));
    loglik += dnorm(study_location(i, 0), location(0), sd(0), true);
    loglik += dnorm(study_location(i, 1), conditional_mean, sd(1) * sqrt(1 - rho * rho), true);
  }
  for (int c = 0; c < counts.size(); c++) {
    Type mu = study_location(study_index(c), group_index(c)), sigma = scale(group_index(c));
    Type high_cdf = is_high_unbounded(c) ? Type(1) : invlogit((high(c) - mu) / sigma);
    Type low_cdf = is_low_unbounded(c) ? Type(0) : invlogit((low(c) - mu) / sigma);
    loglik += counts(c) * log(high_cdf - low_cdf);
  }
  vector<Type> logit_sensitivity = (location(0) - cutpoints) / scale(0);
  vector<Type> logit_specificity = (cutpoints - location(1)) / scale(1);
  ADREPORT(logit_sensitivity);
  ADREPORT(logit_specificity);
  return -loglik;
}
