"""Read the files that curve digitizers export."""

from metacurve.harms.follow_up.curves.headers import (
    AT_RISK_ALIASES,
    SURVIVAL_ALIASES,
    TIME_ALIASES,
    build_label_key,
)
from metacurve.harms.follow_up.curves.raw_curve import RawCurve
from metacurve.harms.follow_up.curves.reading import (
    DigitizerExport,
    read_curve,
    read_digitizer_export,
)

__all__ = [
    "AT_RISK_ALIASES",
    "SURVIVAL_ALIASES",
    "TIME_ALIASES",
    "DigitizerExport",
    "RawCurve",
    "build_label_key",
    "read_curve",
    "read_digitizer_export",
]
