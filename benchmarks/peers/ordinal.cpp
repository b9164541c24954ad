// The ordinal model as Hamza and colleagues published it, with no order constraint on thresholds.
#include <TMB.hpp>

// Compute the multinomial log-likelihood of counts by score, without its coefficient.
template <class Type>
Type compute_multinomial_loglik(vector<Type> counts, vector<Type> logits) {
  int threshold_count = logits.size();
  Type loglik = 0, previous_tail = 1;
  for (int j = 0; j <= threshold_count; j++) {
    Type upper_tail = j < threshold_count ? invlogit(logits(j)) : Type(0);
    if (asDouble(counts(j)) > 0) loglik += counts(j) * log(previous_tail - upper_tail);
    previous_tail = upper_tail;
  }
  return loglik;
}

template <class Type>
Type objective_function<Type>::operator()() {
  DATA_MATRIX(diseased);  // studies by scores
  DATA_MATRIX(non_diseased);
  PARAMETER(alpha);
  PARAMETER(beta);
  PARAMETER(first_xi);
  PARAMETER_VECTOR(log_gaps);
  PARAMETER_VECTOR(cholesky);  // of the covariance of Delta and u
  PARAMETER(sd_threshold);
  PARAMETER_MATRIX(z);  // studies by (2 + thresholds) standard normals

  int threshold_count = log_gaps.size() + 1;
  vector<Type> xi(threshold_count);
  xi(0) = first_xi;
  for (int j = 1; j < threshold_count; j++) xi(j) = xi(j - 1) - exp(log_gaps(j - 1));

  Type loglik = 0;
  for (int i = 0; i < z.rows(); i++) {
    vector<Type> z_i = z.row(i);
    vector<Type> xi_i = xi + cholesky(0) * z_i(0) + sd_threshold * z_i.tail(threshold_count);
    vector<Type> eta_i = alpha + cholesky(1) * z_i(0) + cholesky(2) * z_i(1) + beta * xi_i;
    loglik += dnorm(z_i, Type(0), Type(1), true).sum();
    loglik += compute_multinomial_loglik<Type>(diseased.row(i), eta_i) +
              compute_multinomial_loglik<Type>(non_diseased.row(i), xi_i);
  }

  vector<Type> logit_sensitivity = alpha + beta * xi, logit_specificity = -xi;
  ADREPORT(logit_sensitivity);
  ADREPORT(logit_specificity);
  return -loglik;
}
