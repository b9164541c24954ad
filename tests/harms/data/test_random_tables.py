"""Valid random tables are accepted, and corrupted ones give a valid result or a DataError."""

import pytest

from benchmarks.validation.harms_tables import (
    count_statuses,
    simulate_corrupted_tables,
    simulate_valid_tables,
)


@pytest.mark.parametrize(("replicate_count", "fit"), [(60, False), (2, True)])
def test_read_accepts_valid_tables(replicate_count, fit):
    status_counts = count_statuses(simulate_valid_tables, replicate_count, fit=fit)
    assert status_counts == {"valid": replicate_count}


@pytest.mark.parametrize(("replicate_count", "fit"), [(120, False), (8, True)])
def test_corrupted_tables_give_valid_result_or_data_error(replicate_count, fit):
    status_counts = count_statuses(simulate_corrupted_tables, replicate_count, fit=fit)
    assert min(status_counts["valid"], status_counts["rejected"]) >= replicate_count / 8
