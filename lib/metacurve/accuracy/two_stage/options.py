"""The option types of the two-stage model."""

from typing import Literal

type Covariance = Literal["ar1", "compound_symmetry", "unstructured"]
type Means = Literal["free", "linear", "quadratic", "cubic"]
type Method = Literal["reml", "ml"]
type Within = Literal["pooled", "observed"]
