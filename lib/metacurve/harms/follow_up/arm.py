"""The record of one trial arm: its reported follow-up data and the estimate based on them."""

from dataclasses import dataclass, field

import numpy as np

from metacurve.errors import DataError, Fault
from metacurve.harms.follow_up.curve_repair import Curve
from metacurve.harms.follow_up.distribution import FollowUp
from metacurve.harms.options import CensoringMethod
from metacurve.numerics.arrays import Floats

# The values of Arm.source, which users see in the ``source`` column.
AT_RISK = "numbers at risk"
OBSERVED_MEDIAN = "observed median"
REVERSE_MEDIAN = "reverse Kaplan–Meier median"
DURATION = "fixed duration"
PATIENT_ROWS = "patient rows"
PERSON_TIME = "patient-years"
MEAN = "mean follow-up"
NO_SOURCE = "none"
MEDIAN_SOURCES = frozendict(
    median_treatment_duration="median treatment duration",
    median_pfs="median progression-free survival",
    median_survival="median survival",
    median_os="median overall survival",
)
"""The source for each median, in order of precedence: adverse events end with treatment."""
WITH_MEDIAN_SUFFIX = " and median follow-up"


@dataclass(frozen=True, eq=False, kw_only=True)
class Arm:
    """One trial arm, with every time in the dataset's time unit.

    Attributes
    ----------
    study, name : str
        The labels of the trial and of the arm.
    n, n_efficacy : float
        The sizes of the safety population and, if reported, of the efficacy population.
    extra_follow_up : float or None
        The time for which adverse events were recorded after the efficacy event.
    median_follow_up : float or None
        The reported median follow-up time.
    median_follow_up_type : {"observed", "reverse_km", None}
        The estimator of ``median_follow_up``, or None if it is not stated.
    duration : float or None
        The follow-up time of every patient, in a trial of fixed duration.
    mean_follow_up : float or None
        The reported mean follow-up time.
    person_time : float or None
        The reported total time at risk.
    person_time_events : float
        The number of patients whose ``person_time`` stops at an adverse event.
    median_treatment_duration, median_pfs, median_survival, median_os : float or None
        The reported median times to an event that can end follow-up.
    has_patient_rows : bool
        Whether the arm was given as a row for each patient.
    curve : Curve or None
        The efficacy curve.
    risk_times, risk_counts : ndarray, shape (times,)
        The numbers at risk, in order of time.
    file, row : optional
        The location of the arm's first row in the arms table.
    follow_up : FollowUp or None
        The estimated distribution. None if the reported data do not determine it.
    source : str
        The reported data that ``follow_up`` was estimated from.
    follow_up_log_sd : float
        The SD of the error in the log of the time scale of ``follow_up``. It is 0 unless ``source``
        gives only an approximation.
    """

    study: str
    name: str
    n: float
    n_efficacy: float | None = None
    extra_follow_up: float | None = None
    median_follow_up: float | None = None
    median_follow_up_type: str | None = None
    duration: float | None = None
    mean_follow_up: float | None = None
    person_time: float | None = None
    person_time_events: float = 0.0
    median_treatment_duration: float | None = None
    median_pfs: float | None = None
    median_survival: float | None = None
    median_os: float | None = None
    has_patient_rows: bool = False
    curve: Curve | None = None
    risk_times: Floats = field(default_factory=lambda: np.empty(0))
    risk_counts: Floats = field(default_factory=lambda: np.empty(0))
    file: str | None = None
    row: int | None = None
    follow_up: FollowUp | None = None
    source: str = NO_SOURCE
    follow_up_log_sd: float = 0.0

    @property
    def label(self) -> str:
        """The identifier of this arm in ``Note.subjects``."""
        return f"{self.study} ({self.name})"

    @property
    def has_mean_time(self) -> bool:
        """Whether the arm reports its person-time or its mean follow-up."""
        return bool(self.person_time or self.mean_follow_up)

    @property
    def median_column(self) -> str | None:
        """The field of the median that describes the competing event, or None if none is needed.

        A duration takes precedence, and so does a curve whose censoring a mean time determines.
        """
        if self.duration or (self.curve and self.has_mean_time):
            return None
        return next((name for name in MEDIAN_SOURCES if getattr(self, name)), None)

    @property
    def reported_efficacy_size(self) -> float | None:
        """The number at risk at time 0 if it is reported, and otherwise ``n_efficacy``."""
        initial_counts = self.risk_counts[self.risk_times == 0]
        return float(initial_counts[0]) if initial_counts.size else self.n_efficacy

    @property
    def size(self) -> float:
        """The efficacy population size: ``reported_efficacy_size``, or ``n`` if that is None."""
        return self.reported_efficacy_size or self.n

    def resolve_censoring_method(self, method: CensoringMethod | None) -> CensoringMethod:
        """Return ``method``, or by default the source paper's unless the curve is from a figure."""
        return method or ("interpolated" if self.curve and self.curve.overlay else "constant_rate")

    def create_error(self, problem: str, remedy: str) -> DataError:
        """Create a ``DataError`` from ``problem`` and ``remedy``, with this arm's name and row."""
        return DataError(
            Fault(f"In arm {self.name!r}, {problem}", remedy, self.file, self.row, self.study)
        )
