"""Base classes of results, which are immutable and print with their notes."""

import html
import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from metacurve.formatting import format_number, format_value
from metacurve.notes import Note
from metacurve.numerics.arrays import set_read_only
from metacurve.table_formatting import format_html, format_table

_TABLE_STYLE: frozendict[str, Any] = frozendict(
    index=False,
    na_rep="",
    float_format=format_number,
    formatters={"threshold": format_value, "time": format_value},
)
_PRINTED_NAMES = frozendict(healthy="non-diseased")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(ABC):
    """An immutable table with a title and notes."""

    structured_notes: tuple[Note, ...] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.init:
                object.__setattr__(self, field.name, _freeze(getattr(self, field.name)))

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on the assumptions, simplifications and failures that affect the result."""
        return tuple(map(str, self.structured_notes))

    @property
    def note_codes(self) -> tuple[str, ...]:
        return tuple(note.code for note in self.structured_notes)

    @property
    @abstractmethod
    def title(self) -> str:
        """A one-line description of the result."""

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """Return the table of the result's main estimates.

        Returns
        -------
        pandas.DataFrame
            A new table in tidy format, which the caller may modify.
        """

    def _format_header_lines(self) -> list[str]:
        """Format the lines that are printed between the title and the table."""
        return []

    def __repr__(self) -> str:
        table_text = self.summary().rename(columns=_PRINTED_NAMES).to_string(**_TABLE_STYLE)
        note_lines = [
            textwrap.fill(f"Note: {note}", 100, subsequent_indent="  ") for note in self.notes
        ]
        return "\n".join(
            [self.title, *self._format_header_lines(), "", table_text, "", *note_lines]
        ).rstrip()

    def _repr_html_(self) -> str:
        title = f"<strong>{html.escape(self.title)}</strong>"
        header = "<br>".join([title, *map(html.escape, self._format_header_lines())])
        table_html = format_html(format_table(self.summary()))
        note_items = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        # The classes stop MathJax from parsing dollar signs in users' labels as mathematics.
        return (
            '<div class="metacurve-result tex2jax_ignore mathjax_ignore">'
            f"<p>{header}</p>{table_html}{f'<ul>{note_items}</ul>' if note_items else ''}</div>"
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TableResult(Result):
    """A result that stores its table, such as one derived from a fit."""

    heading: str
    _table: pd.DataFrame
    header_lines: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return self.heading

    def summary(self) -> pd.DataFrame:
        """Return a copy of the table.

        Returns
        -------
        pandas.DataFrame
            The columns are documented by the function that returned this result.
        """
        return self._table.copy()

    def _format_header_lines(self) -> list[str]:
        return list(self.header_lines)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Fit(Result):
    """A fitted model. Its options are immutable and its arrays are read-only.

    Attributes
    ----------
    loglik : float
        The maximised log-likelihood, including the binomial and multinomial coefficients.
    n_parameters : int
        The number of estimated parameters.
    converged : bool
        Whether the gradient and the Hessian at the estimate satisfy the conditions for a maximum.
    """

    loglik: float
    n_parameters: int
    converged: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        set_read_only(
            tuple(value for value in vars(self).values() if not isinstance(value, Result))
        )

    @property
    @abstractmethod
    def params(self) -> pd.DataFrame:
        """The parameter estimates, in the columns ``parameter``, ``estimate`` and ``se``."""

    @abstractmethod
    def methods(self) -> str:
        """Describe the model as it was fitted.

        Returns
        -------
        str
            A paragraph for the methods section of a review.
        """

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.n_parameters - 2 * self.loglik

    def _format_header_lines(self) -> list[str]:
        status = "converged" if self.converged else "DID NOT CONVERGE"
        return [f"Log-likelihood {self.loglik:.2f}, AIC {self.aic:.2f}, {status}"]


def _freeze(value: Any) -> Any:
    """Recursively copy the dictionaries and lists in ``value`` to ``frozendict`` and ``tuple``."""
    if isinstance(value, dict):
        return frozendict({key: _freeze(item) for key, item in value.items()})
    return tuple(map(_freeze, value)) if isinstance(value, list) else value
