"""Study-by-test random effects: the arm-based model for paired tests and networks of tests.

An *arm* is one test within one study. Its two logits are the fixed effects, plus the study's pair
of random effects ``L z``, plus independent study-by-test effects ``τ e``, where ``z`` and ``e`` are
standard normal. A study has at most J arms of at most M strata, and U studies have V arms in total.

A study's Q parameters are, in order: the first outcome's coefficients, L11, its τ, the second
outcome's coefficients, L21, L22, and its τ.
"""
