import pandas as pd
import pytest

from metacurve import datasets


@pytest.fixture(scope="module")
def patients():
    return pd.read_csv(datasets.path("phq9_like.csv")).groupby("study").head(60)
