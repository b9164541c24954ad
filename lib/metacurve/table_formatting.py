"""Format a tidy table for reading, with an estimate and its limits in one cell."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from metacurve.formatting import (
    format_difference,
    format_expected_count,
    format_p_value,
    format_proportion,
    format_ratio,
    format_value,
)

type Formatter = Callable[[float], str]

ESTIMATED_THRESHOLD_DIGITS = 4
HEADINGS = frozendict(
    lr_positive="Positive likelihood ratio",
    lr_negative="Negative likelihood ratio",
    ppv="Positive predictive value",
    npv="Negative predictive value",
    tp="True positives",
    fn="False negatives",
    tn="True negatives",
    fp="False positives",
    healthy="Non-diseased",
    youden="Youden's index",
    weighted_youden="Weighted Youden index",
    false_positive_rate="False-positive rate",
    false_positive_rate_from="From 1 − specificity",
    false_positive_rate_to="To",
    specificity_from="From specificity",
    specificity_to="To",
    reference_estimate="Reference's estimate",
    probability_best="Probability of being best",
    tau_squared="τ²",
    i_squared="I² (%)",
    kendall_tau="Kendall's τ",
    sd_study="Between-study SD",
    prediction="Prediction interval",
    any_shape="Sensitivity to Weibull shape",
    n="n",
    df="df",
    p_value="p",
    q_value="q",
    robust_p_value="Robust p",
    adjusted_p_value="Adjusted p",
    se="Standard error",
    centered_at="Centred at",
    loglik="Log-likelihood",
    delta_aic="AIC above the lowest",
)
_MEASURE_LABELS = frozendict(partial_auc="partial AUC")
_ACRONYMS = frozenset(["aic", "auc", "mcse", "mse", "rmse", "roc", "sd", "se", "sucra"])
_FORMATTERS: frozendict[str, Formatter] = frozendict(
    {
        **dict.fromkeys(["lr_positive", "lr_negative", "diagnostic_odds_ratio"], format_ratio),
        **dict.fromkeys(["ratio", "risk_ratio", "hazard_ratio", "odds_ratio"], format_ratio),
        **dict.fromkeys(["sensitivity", "specificity", "ppv", "npv", "area"], format_proportion),
        **dict.fromkeys(["probability_best", "sucra"], format_proportion),
        **dict.fromkeys(["false_positive_rate_from", "false_positive_rate_to"], format_proportion),
        **dict.fromkeys(["specificity_from", "specificity_to"], format_proportion),
        **dict.fromkeys(["sensitivity_change", "specificity_change"], format_difference),
        **dict.fromkeys(["tp", "fn", "tn", "fp"], format_expected_count),
        **dict.fromkeys(["statistic", "loglik", "aic", "delta_aic"], "{:z.2f}".format),
        **dict.fromkeys(["shift", "bartlett_factor"], "{:z.2f}".format),
        **dict.fromkeys(["i_squared", "sensitivity_weight", "specificity_weight"], "{:.1f}".format),
        **dict.fromkeys(["threshold", "prevalence", "time"], format_value),
        **dict.fromkeys(["p_value", "robust_p_value", "adjusted_p_value"], format_p_value),
        "year": "{:g}".format,
        "q_value": format_p_value,
        "denominator_df": "{:.3g}".format,
    }
)


def format_table(
    frame: pd.DataFrame,
    *,
    headings: Mapping[str, str] | None = None,
    formats: Mapping[str, str | Formatter] | None = None,
    digits: int | None = None,
) -> pd.DataFrame:
    """Format ``frame`` as text, under readable headings.

    The columns ``x``, ``x_low`` and ``x_high`` become one, as do ``estimate``, ``low`` and
    ``high``. Named index levels become the first columns. Any other index, and any column with no
    values, is omitted.

    Parameters
    ----------
    frame : pandas.DataFrame
        A tidy table, such as ``fit.summary()``.
    headings : mapping, optional
        Headings by column name, in place of the defaults.
    formats : mapping, optional
        A function, or a template such as ``"{:.0%}"``, by column name. It also formats that
        column's limits.
    digits : int, optional
        The significant digits of the median value of each column that has fractions and is not in
        ``formats``. The column's other values have the same number of decimals.

    Returns
    -------
    pandas.DataFrame
        Strings, with a row for each row of ``frame``. A missing value is an empty string.
    """
    frame = _flatten_axes(frame)
    cells = dict(zip(frame.columns, frame.astype(object).to_numpy().T, strict=True))
    if "measure" in cells:
        cells["measure"] = np.array(
            [_MEASURE_LABELS.get(value, value) for value in cells["measure"]], dtype=object
        )
    column_headings, columns = [], []
    for name, source_columns in _group_columns(list(frame.columns)).items():
        values = np.column_stack([cells[source] for source in source_columns])
        if len(frame) and pd.isna(values).all():
            continue
        formatter = (formats or {}).get(name) or _select_formatter(name, values, digits)
        if isinstance(formatter, str):
            formatter = formatter.format
        column_headings.append((headings or {}).get(name, format_heading(name)))
        columns.append([_format_cell(row, formatter) for row in values.tolist()])
    return pd.DataFrame(list(zip(*columns, strict=True)), columns=column_headings, dtype=str)


def format_heading(column_name: str) -> str:
    """Return the default heading of the column ``column_name``."""
    words = [word.upper() if word in _ACRONYMS else word for word in column_name.split("_")]
    label = " ".join(words).replace("follow up", "follow-up")
    # Capitalisation would change the meaning of a symbol such as σ, or a name such as hsCRP.
    if label[:1].isascii() and label.partition(" ")[0].islower() and len(label) > 1:
        label = label[0].upper() + label[1:]
    return HEADINGS.get(column_name, label)


def format_html(formatted_frame: pd.DataFrame) -> str:
    """Render the strings of ``formatted_frame`` as an escaped HTML table with no index."""
    return formatted_frame.to_html(index=False, border=0, justify="left")


def _flatten_axes(frame: pd.DataFrame) -> pd.DataFrame:
    """Return ``frame`` with string column names, and its named index levels as columns."""
    labels = [
        ", ".join(filter(None, map(format_value, label if isinstance(label, tuple) else [label])))
        for label in frame.columns
    ]
    frame = frame.set_axis(labels, axis="columns")
    levels = [name for name in frame.index.names if name is not None and name not in labels]
    return frame.reset_index(levels).rename(columns=str) if levels else frame


def _group_columns(column_names: list[str]) -> dict[str, list[str]]:
    """Map each output column to its sources: a value, two limits, or a value and two limits."""
    limit_columns = {"estimate": ["low", "high"], "any_shape": ["low_any_shape", "high_any_shape"]}
    for name in column_names:
        if (stem := name.removesuffix("_low")) != name:
            limit_columns[stem] = [name, f"{stem}_high"]
    groups_by_column = {
        name: (stem, [stem, *limits] if stem in column_names else limits)
        for stem, limits in limit_columns.items()
        if set(limits) <= set(column_names)
        for name in (stem, *limits)
    }
    groups = dict(groups_by_column.get(name, (name, [name])) for name in column_names)
    return {
        "interval" if sources == ["low", "high"] else name: sources
        for name, sources in groups.items()
    }


def _select_formatter(name: str, values: np.ndarray, digits: int | None) -> Formatter:
    """Select the formatter of the output column ``name``, whose source columns are ``values``."""
    finite_values = np.array(
        [value for value in values.flat if _is_number(value) and np.isfinite(value)],
        dtype=float,
    )
    if name == "threshold" and values.shape[1] > 1:
        digits = digits or ESTIMATED_THRESHOLD_DIGITS
    if digits and (finite_values % 1).any():
        return _create_column_formatter(finite_values, digits)
    if name == "difference" and values.shape[1] > 1:
        return format_difference
    if name in _FORMATTERS:
        return _FORMATTERS[name]
    # Counts, and settings such as 0.25, need no more decimals than they have.
    for decimal_count in range(3):
        if np.allclose(finite_values, finite_values.round(decimal_count), rtol=1e-12, atol=0):
            return lambda value: _format_decimals(value, decimal_count)
    return _create_column_formatter(finite_values, None)


def _create_column_formatter(values: np.ndarray, digits: int | None) -> Formatter:
    """Create a formatter with one number of decimals, at which the median has ``digits``.

    By default, a median from 0.01 to 10 has three decimals. Up to two more are added so that small
    ``values`` have two significant digits. A value that is smaller still keeps its own precision.
    """
    magnitudes = np.abs(values[values != 0])
    median = np.quantile(magnitudes, 0.5, method="higher")
    digits = digits or (4 if median >= 1 else 2 if 0.01 <= median < 0.1 else 3)
    if not 1e-4 <= median < 1e6:
        return lambda value: f"{value:.{digits}g}"
    base_count = max(digits - 1 - _get_exponent(median, digits), 0)
    min_digits = min(digits, 2)

    def count_decimals(value: float) -> int:
        return min_digits - 1 - _get_exponent(value, min_digits)

    decimal_count = max(
        base_count, *(count for count in map(count_decimals, magnitudes) if count <= base_count + 2)
    )
    return lambda value: (
        f"{value:.{digits}g}"
        if 0 < abs(value) < 1 and count_decimals(value) > decimal_count
        else _format_decimals(value, decimal_count)
    )


def _get_exponent(value: float, digits: int) -> int:
    """Return the decimal exponent of ``value``, after rounding it to ``digits``."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


def _format_decimals(value: float, decimal_count: int) -> str:
    if abs(value) >= 1e12:
        return f"{value:.3g}"
    return f"{value:z,.{decimal_count}f}"


def _format_cell(values: list[Any], formatter: Formatter) -> str:
    """Format ``values``, which are a value, two limits, or a value and two limits."""
    texts = [_format_scalar(value, formatter) for value in values]
    if len(texts) == 1 or not any(texts[-2:]):
        return texts[0]
    interval = " to ".join(text or "undefined" for text in texts[-2:])
    return interval if len(texts) == 2 else f"{texts[0]} ({interval})".lstrip()


def _format_scalar(value: Any, formatter: Formatter) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not _is_number(value):
        return str(value)
    text = formatter(value).replace("inf", "∞") if np.isinf(value) else formatter(value)
    return f"−{text[1:]}" if text.startswith("-") else text


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
