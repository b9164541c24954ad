// The binomial likelihood of adverse-event counts, integrated over each arm's follow-up.
#include <TMB.hpp>

enum { exponential, weibull, lognormal };
enum { independence, clayton, gumbel, frank };

template <class Type>
Type compute_risk(int distribution, Type log_time, Type location, Type shape) {
  Type z = location + shape * log_time;
  Type u = distribution == lognormal ? pnorm(z) : 1 - exp(-exp(z));
  return 1e-15 + (1 - 2e-15) * u;
}

template <class Type>
Type clamp_positive(Type x) {
  return CppAD::CondExpGt(x, Type(1e-200), x, Type(1e-200));
}

template <class Type>
Type compute_copula_cdf(int copula, Type u, Type v, Type psi) {
  if (copula == clayton)
    return exp(-log(clamp_positive(exp(-psi * log(u)) + exp(-psi * log(v)) - 1)) / psi);
  if (copula == gumbel)
    return exp(-exp(log(exp(psi * log(-log(u))) + exp(psi * log(-log(v)))) / psi));
  Type a = exp(-psi * u), b = exp(-psi * v), c = exp(-psi);
  return -log((a + b - a * b - c) / (1 - c)) / psi;
}

template <class Type>
Type compute_conditional_cdf(int copula, Type u, Type v, Type psi) {
  if (copula == clayton)
    return exp((-1 - 1 / psi) *
               log(clamp_positive(1 + (exp(-psi * log(u)) - 1) * exp(psi * log(v)))));
  if (copula == gumbel) {
    Type log_total = log(exp(psi * log(-log(u))) + exp(psi * log(-log(v)))) / psi;
    return exp((psi - 1) * (log(-log(v)) - log_total) - exp(log_total)) / v;
  }
  Type a = exp(-psi * u), b = exp(-psi * v), c = exp(-psi);
  return (1 - a) * b / (a + b - a * b - c);
}

template <class Type>
Type objective_function<Type>::operator()() {
  DATA_INTEGER(distribution);
  DATA_INTEGER(copula);
  DATA_VECTOR(events);
  DATA_VECTOR(patients);
  DATA_MATRIX(jumps);      // log time, V before, V after
  DATA_IVECTOR(jump_arm);
  DATA_MATRIX(nodes);      // log time, V, mass: Gauss-Legendre nodes of the censoring
  DATA_IVECTOR(node_arm);
  PARAMETER(location);
  PARAMETER(log_shape);
  PARAMETER(psi);

  Type shape = exp(log_shape);
  vector<Type> p(events.size());
  p.setZero();
  for (int k = 0; k < jumps.rows(); k++) {
    Type u = compute_risk(distribution, jumps(k, 0), location, shape);
    p(jump_arm(k)) += copula == independence
      ? u * (jumps(k, 2) - jumps(k, 1))
      : compute_copula_cdf(copula, u, jumps(k, 2), psi) -
        compute_copula_cdf(copula, u, jumps(k, 1), psi);
  }
  for (int k = 0; k < nodes.rows(); k++) {
    Type u = compute_risk(distribution, nodes(k, 0), location, shape);
    Type h = copula == independence
      ? u
      : compute_conditional_cdf(copula, u, nodes(k, 1), psi);
    p(node_arm(k)) += nodes(k, 2) * h;
  }
  return -dbinom(events, patients, p, true).sum();
}
