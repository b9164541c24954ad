"""The ordinal model of Hamza and colleagues, with order-constrained thresholds in each study."""

from metacurve.accuracy.ordinal.batch import OrdinalBatchResult, fit_batch
from metacurve.accuracy.ordinal.fit import OrdinalFit, fit_ordinal
from metacurve.accuracy.ordinal.simulate import OrdinalModel

__all__ = ["OrdinalBatchResult", "OrdinalFit", "OrdinalModel", "fit_batch", "fit_ordinal"]
