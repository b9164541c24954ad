"""Optimization, quadrature and inference on arrays, independent of any model."""
