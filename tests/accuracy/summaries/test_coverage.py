from benchmarks.validation.accuracy_summaries import estimate_coverage


def test_derived_intervals_have_nominal_coverage():
    coverage = estimate_coverage(200, ["ordinal"]).ordinal
    assert len(coverage) == 6
    assert (coverage >= 0.9).all(), coverage
    # The best threshold is discrete, so its interval is conservative and has no upper bound here.
    assert (coverage.drop("best threshold") <= 0.985).all(), coverage
