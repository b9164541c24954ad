import pandas as pd
import pytest

from metacurve import accuracy, datasets


@pytest.fixture(scope="session")
def fit_2x2_rows():
    """Return a function that fits the bivariate model to (tp, fp, fn, tn) ``rows``.

    Its ``columns`` are added to the table, and its ``options`` are passed to ``fit_bivariate``.
    """

    def fit_table(rows, columns=None, **options):
        table = pd.DataFrame(rows, columns=["tp", "fp", "fn", "tn"])
        table = table.assign(**{"study": range(len(rows))} | (columns or {}))
        return accuracy.fit_bivariate(accuracy.read(table), **options)

    return fit_table


@pytest.fixture(scope="session")
def single_threshold_fit():
    return accuracy.fit_bivariate(datasets.phq9_like(thresholds=[10]), interval="wald")


@pytest.fixture(scope="session", params=["bivariate", "ordinal", "two_stage", "distributional"])
def fit_function(request):
    return getattr(accuracy, f"fit_{request.param}")


@pytest.fixture(scope="session")
def model_fit(fit_function):
    return fit_function(datasets.cage_like())
