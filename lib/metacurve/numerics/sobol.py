"""Scrambled Sobol' points. This replaces ``scipy.stats.qmc``, which is slow to import."""

from collections.abc import Iterator
from functools import cache
from itertools import count

import numpy as np

from metacurve.numerics.arrays import Floats, Ints, set_read_only

BIT_COUNT = 30


def iterate_sobol_blocks(dimension: int, block_size: int, seed: int) -> Iterator[Floats]:
    """Yield consecutive (``block_size``, ``dimension``) blocks of points in the open unit cube.

    ``seed`` determines a linear matrix scramble and a digital shift. If ``block_size`` is a power
    of two, each coordinate of a block has one point in each interval of width 1 / ``block_size``.
    """
    rng = np.random.default_rng(seed)
    bit_values = 1 << np.arange(BIT_COUNT)
    # Each input bit flips itself and a random subset of the less significant bits.
    scramble_columns = bit_values + rng.integers(bit_values, size=(dimension, BIT_COUNT))
    has_bit = _get_direction_numbers(dimension)[..., None] & bit_values > 0
    direction_numbers = np.bitwise_xor.reduce(has_bit * scramble_columns, axis=2)
    digital_shift = rng.integers(1 << BIT_COUNT, size=dimension)
    # A point is the XOR of the direction numbers at the set bits of its index, so each bit doubles
    # the points so far.
    points = digital_shift[None]
    for start_index in count(0, block_size):
        while len(points) < start_index + block_size:
            points = np.vstack([points, points ^ direction_numbers[len(points).bit_length() - 1]])
        yield (points[start_index : start_index + block_size] + 0.5) / (1 << BIT_COUNT)


@cache
def _get_direction_numbers(dimension: int) -> Ints:
    """Return the (``BIT_COUNT``, ``dimension``) direction numbers, as fixed-point integers.

    Each coordinate follows the recurrence of one irreducible polynomial over GF(2), from fixed
    pseudo-random odd initial values.
    """
    rng = np.random.default_rng(0)
    columns = []
    for polynomial in _find_irreducible_polynomials(dimension):
        degree = polynomial.bit_length() - 1
        column = [2 * int(rng.integers(1 << index)) + 1 for index in range(degree)]
        while len(column) < BIT_COUNT:
            next_value = column[-degree]
            for lag in range(1, degree + 1):
                next_value ^= (polynomial >> (degree - lag) & 1) * column[-lag] << lag
            column.append(next_value)
        columns.append(column)
    return set_read_only(np.array(columns).T << np.arange(BIT_COUNT)[::-1, None])


def _find_irreducible_polynomials(polynomial_count: int) -> list[int]:
    """Find the first irreducible polynomials over GF(2), with coefficients as bits."""
    polynomials: list[int] = []
    candidates = count(2)
    while len(polynomials) < polynomial_count:
        candidate = next(candidates)
        if all(_compute_remainder(candidate, divisor) for divisor in polynomials):
            polynomials.append(candidate)
    return polynomials


def _compute_remainder(dividend: int, divisor: int) -> int:
    """Compute the remainder of polynomial division over GF(2)."""
    while (shift := dividend.bit_length() - divisor.bit_length()) >= 0:
        dividend ^= divisor << shift
    return dividend
