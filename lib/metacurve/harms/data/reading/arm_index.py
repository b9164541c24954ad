"""Match rows of the curves and at-risk tables to arms, and convert their times to one unit."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from metacurve.errors import DataError
from metacurve.harms.data.reading.units import MISSING_UNIT_FAULT, get_conversion_factor
from metacurve.harms.follow_up.curves import build_label_key
from metacurve.notes import Note, Severity

type ArmKey = tuple[str, str]


def build_arm_key(study: object, arm: object) -> ArmKey:
    """Build the lookup key for the labels ``study`` and ``arm``, ignoring case and whitespace."""
    return build_label_key(study), build_label_key(arm)


@dataclass(frozen=True)
class ArmIndex:
    """The names and time units of the arms in the arms table, indexed by ``ArmKey``.

    Attributes
    ----------
    names : mapping
        The study and arm names, as spelled in the arms table.
    units : mapping
        The time unit of each arm that has one.
    unfiltered_keys : collection
        The keys of the arms table before the ``where`` filter, or empty without a filter. A row
        whose key is here but not in ``names`` is skipped without a fault.
    time_unit : str
        The unit of the results. It may be empty only if the data contain no times.
    conversion_notes : list of Note
        The conversions that :meth:`resolve_time_factor` has recorded.
    """

    names: Mapping[ArmKey, tuple[str, str]]
    units: Mapping[ArmKey, str]
    unfiltered_keys: Collection[ArmKey]
    time_unit: str
    conversion_notes: list[Note] = field(default_factory=list)

    def resolve_time_factor(self, arm_key: ArmKey, unit: str | None) -> float:
        """Return the factor that converts times in ``unit`` to ``time_unit``.

        ``unit`` defaults to that of the arm ``arm_key``. If it differs from ``time_unit``, append a
        note to ``conversion_notes``. Raise ``DataError`` if no unit is stated.
        """
        unit = unit or self.units.get(arm_key)
        if unit is None:
            raise DataError(MISSING_UNIT_FAULT)
        if unit != self.time_unit:
            study, _ = self.names[arm_key]
            note_text = f"Times in {unit} were converted to {self.time_unit}."
            self.conversion_notes.append(
                Note("time_unit_converted", Severity.INFO, note_text, (study,))
            )
        return get_conversion_factor(unit, self.time_unit)
