"""Compare fits of published reviews with reference results from other software.

The references are metandi, lme4, dtametaTMB, metadta and 25-node quadrature.
"""

import pytest

from metacurve import accuracy

CT_READ_OPTIONS, STUDY_PER_ROW_READ_OPTIONS = {"where": {"test": "CT"}}, {"rows_are_studies": True}
WEIGHTED_READ_OPTIONS = {"columns": {"sampling_weight": "weight"}}
QUADRATURE_CASES = [
    ("telomerase.csv", {}, (1.1923, 2.3407, 0.428, 1.820, -1), -50.387),
    ("dementia.csv", {}, (1.3710, 0.6368, 0.599, 0.695, -0.599), -82.803),
    ("anticcp.csv", {}, (0.6535, 3.1090, 0.738, 0.760, -0.482), -272.647),
    ("auditc.csv", {}, (2.5113, 1.2763, 1.616, 0.618, -0.815), -122.747),
    ("iqcode.csv", {}, (2.2902, 0.6813, 0.779, 0.736, -0.228), -92.505),
    ("schuetz.csv", CT_READ_OPTIONS, (3.5575, 1.9324, 1.063, 0.950, 0.318), -385.273),
    ("catheter.txt", STUDY_PER_ROW_READ_OPTIONS, (1.8289, 1.9063, 0.876, 0.923, -0.211), -204.122),
    ("phq9_published.csv", {}, (1.4639, 1.8726, 1.008, 0.592, -0.326), -260.628),
    (
        "phq9_patients_synthetic.csv",
        WEIGHTED_READ_OPTIONS,
        (1.9688, 1.8313, 1.425, 0.380, -0.470),
        -94.440,
    ),
]
LAPLACE_CASES = [
    ("telomerase.csv", (1.1924, 2.3357, 0.428, 1.807, -1), -50.456),
    ("anticcp.csv", (0.6534, 3.1090, 0.737, 0.756, -0.486), -272.78),
]


@pytest.fixture
def fit_reference(reference):
    def fit_file(file_name, read_options=None, **options):
        data = accuracy.read(reference / "accuracy" / file_name, **(read_options or {}))
        return accuracy.fit_bivariate(data, interval="wald", **options)

    return fit_file


@pytest.mark.parametrize(
    ("file_name", "read_options", "expected_estimates", "expected_loglik"), QUADRATURE_CASES
)
def test_quadrature_matches_reference_estimates(
    fit_reference, file_name, read_options, expected_estimates, expected_loglik
):
    fit = fit_reference(file_name, read_options)
    if file_name.startswith("phq9"):
        fit = fit.at(10)
    assert fit.converged
    assert fit.params.estimate.tolist() == pytest.approx(expected_estimates, abs=0.002)
    assert fit.loglik == pytest.approx(expected_loglik, abs=0.005)


@pytest.mark.parametrize(("file_name", "expected_estimates", "expected_loglik"), LAPLACE_CASES)
def test_laplace_matches_reference_estimates(
    fit_reference, file_name, expected_estimates, expected_loglik
):
    fit = fit_reference(file_name, integration="laplace")
    assert fit.params.estimate.tolist() == pytest.approx(expected_estimates, abs=0.003)
    assert fit.loglik == pytest.approx(expected_loglik, abs=0.005)


@pytest.mark.parametrize(
    ("file_name", "integration", "expected_se"),
    [
        ("telomerase.csv", "quadrature", (0.1803, 0.6344)),
        ("dementia.csv", "quadrature", (0.2128, 0.2075)),
        ("anticcp.csv", "laplace", (0.1275, 0.1459)),
    ],
)
def test_standard_errors_match_reference(fit_reference, file_name, integration, expected_se):
    fit = fit_reference(file_name, integration=integration)
    assert fit.params.se[:2].tolist() == pytest.approx(expected_se, abs=5e-4)


def test_hsroc_parameters_match_reference(fit_reference):
    expected = [2.0675, 0.4423, 0.1477, 0.3340, 0.3327]
    assert fit_reference("dementia.csv").hsroc().estimate.tolist() == pytest.approx(
        expected, abs=5e-4
    )


@pytest.mark.parametrize(
    ("file_name", "covariate", "expected_logits", "expected_statistic"),
    [
        ("anticcp.csv", "generation", (-0.097, 3.446, 0.866, 3.016), 12.19),
        ("schuetz.csv", "Test", (3.480, 1.917, 2.177, 0.875), 42.45),
    ],
)
def test_meta_regression_matches_reference(
    fit_reference, file_name, covariate, expected_logits, expected_statistic
):
    fit = fit_reference(file_name, covariates=covariate, covariance="shared", integration="laplace")
    lr_test_table = fit.likelihood_ratio_test().summary()
    assert fit.pooled().logits.ravel() == pytest.approx(expected_logits, abs=0.005)
    assert (lr_test_table.statistic[0], lr_test_table.df[0]) == pytest.approx(
        (expected_statistic, 2), abs=0.05
    )


def test_paired_comparison_matches_reference(fit_reference):
    fit = fit_reference("ascus.csv", covariates="test", covariance="shared")
    comparison_row = fit.compare_tests(reference="RepC").summary().iloc[0]
    expected = [0.924, 0.641, 0.692, 0.641]
    assert fit.pooled().proportions.ravel() == pytest.approx(expected, abs=0.005)
    assert [comparison_row.ratio_low, comparison_row.ratio_high] == pytest.approx(
        [1.20, 1.49], abs=0.005
    )
    # The published 1.34 has two decimals, and the published sensitivities give three.
    assert comparison_row["ratio"] == pytest.approx(0.924 / 0.692, abs=0.002)
