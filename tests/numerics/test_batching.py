import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from metacurve.numerics.batching import concatenate_batches, iterate_chunks, take_rows
from metacurve.numerics.optimize import Optimum
from metacurve.numerics.quadrature import refine_quadrature


def create_optimum(values, converged):
    x = np.array(values, dtype=float)[:, None]
    return Optimum(x, x[:, 0], x * 0, x[..., None], x > 0, np.array(converged))


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 50), st.integers(0, 20), st.integers(1, 60))
def test_chunks_partition_the_items_within_the_size_limit(item_count, item_size, chunk_size):
    chunks = [
        range(item_count)[chunk_slice]
        for chunk_slice in iterate_chunks(item_count, item_size, chunk_size)
    ]
    assert [index for chunk in chunks for index in chunk] == list(range(item_count))
    assert all(
        len(chunk) == 1 or 0 < len(chunk) <= chunk_size / max(item_size, 1) for chunk in chunks
    )


def test_concatenation_inverts_row_selection():
    batch = create_optimum([1, -2, 3], [True, False, True])
    partial_batches = take_rows(batch, np.array([0])), take_rows(batch, np.array([1, 2]))
    np.testing.assert_equal(vars(concatenate_batches(partial_batches)), vars(batch))


def test_refinement_stops_each_problem_at_its_first_converged_rule():
    required_node_counts = np.array([8, 5, 99])

    def maximize_with_rule(previous_optimum, batch_indices, node_count):
        return create_optimum(
            previous_optimum.value + node_count, node_count >= required_node_counts[batch_indices]
        )

    initial_optimum = create_optimum([0, 0, 0], [False] * 3)
    optimum, node_counts = refine_quadrature(initial_optimum, (5, 8, 13), maximize_with_rule)
    assert node_counts.tolist() == [8, 5, 13]
    assert optimum.value.tolist() == [13, 5, 26]
    assert optimum.converged.tolist() == [True, True, False]
    assert not initial_optimum.value.any()
