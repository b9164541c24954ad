"""The exception for invalid input, and the faults that it lists."""

from dataclasses import dataclass

MAX_DISPLAYED_FAULTS = 25


@dataclass(frozen=True)
class Fault:
    """One defect in the input, with its location and remedy.

    Attributes
    ----------
    problem, remedy : str
        Sentences that state the defect and how to correct it.
    file, row, study : optional
        The location of the defect. ``row`` is the row number that a spreadsheet displays.
    options : tuple of str
        The keyword arguments that ``problem`` or ``remedy`` refers to, such as ``"covariates"``.
        The command line lists the equivalent flags.
    models : tuple of str
        The registered models that ``problem`` or ``remedy`` recommends, such as ``"bivariate"``.
    """

    problem: str
    remedy: str = ""
    file: str | None = None
    row: int | None = None
    study: str | None = None
    options: tuple[str, ...] = ()
    models: tuple[str, ...] = ()

    def __str__(self) -> str:
        location_parts = [
            self.file,
            None if self.row is None else f"row {self.row}",
            None if self.study is None else f"study {self.study!r}",
        ]
        location = ", ".join(filter(None, location_parts))
        return f"{location}{': ' if location else ''}{self.problem} {self.remedy}".strip()


class DataError(ValueError):
    """The exception raised for data or options that cannot be analysed.

    Parameters
    ----------
    *faults : Fault or str
        The defects in the input. A string is the ``problem`` of a fault with no location.
    options, models : tuple of str
        The keyword arguments and models that the string ``faults`` refer to.

    Attributes
    ----------
    faults : tuple of Fault
        Every defect, including those beyond the ``MAX_DISPLAYED_FAULTS`` that the message lists.
    """

    def __init__(
        self, *faults: Fault | str, options: tuple[str, ...] = (), models: tuple[str, ...] = ()
    ) -> None:
        self.faults = tuple(
            Fault(fault, options=options, models=models) if isinstance(fault, str) else fault
            for fault in faults
        )
        super().__init__(*faults)

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return str(self.faults[0])
        lines = [f"- {fault}" for fault in self.faults[:MAX_DISPLAYED_FAULTS]]
        if len(self.faults) > MAX_DISPLAYED_FAULTS:
            lines.append(f"- and {len(self.faults) - MAX_DISPLAYED_FAULTS} more.")
        return "\n".join([f"{len(self.faults)} faults:", *lines])
