import pandas as pd
import pytest

from metacurve import datasets, harms


@pytest.fixture(scope="session")
def hypertension_data():
    """Load the ``bevacizumab_like`` example with its most frequent outcome, hypertension."""
    return datasets.bevacizumab_like(outcome="hypertension")


@pytest.fixture(scope="session")
def zero_event_control_data():
    """Load the example's cerebrovascular outcome, with the events of every control arm set to 0."""
    arms = pd.read_csv(datasets.path("bevacizumab_like_arms.csv"))
    arms.loc[arms["treatment"] == "control", "events"] = 0
    paths = (datasets.path(f"bevacizumab_like_{name}.csv") for name in ("curves", "at_risk"))
    return harms.read(arms, *paths, outcome="cerebrovascular")
