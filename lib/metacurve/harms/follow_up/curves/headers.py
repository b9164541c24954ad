"""Distinguish the headers that state a column's role from those that name a curve.

A curve's name can contain a time or survival keyword, as in S-1, T-DM1 and 12 months. A header is
generic only if it consists entirely of such keywords.
"""

import re

from metacurve.tables import normalize_name
from metacurve.tables.values import normalize_label

TIME_ALIASES = ("t", "x", "times", "timepoint", "trisk", "ts", "tstart")
SURVIVAL_ALIASES = ("surv", "s", "y", "survival_probability", "probability", "pfs", "os", "km")
AT_RISK_ALIASES = ("n_risk", "n_at_risk", "no_at_risk", "number_at_risk", "numbers_at_risk", "n")

_TIME_WORDS = frozenset(
    {"time", *TIME_ALIASES, "day", "days", "week", "weeks", "month", "months", "year", "years"}
)
_SURVIVAL_WORDS = frozenset({"survival", *SURVIVAL_ALIASES})
_GENERIC_SURVIVAL_WORDS = _SURVIVAL_WORDS | {
    *("overall", "progression", "disease", "event", "free", "of", "kaplan", "meier"),
    *("percent", "proportion", "prob", "estimate", "rate"),
}
_AUXILIARY_HEADER_PATTERN = re.compile(
    r"n|.*atrisk.*|nrisk|(n|no|number|cum)?(of)?(patients|events?|deaths|censor(ed)?)"
    r"|se|stderr(or)?|(ci|conf)?(95)?(lower|upper|lcl|ucl)(95)?(ci|cl|limit|bound)?|conf(low|high)"
)


def build_label_key(label: object) -> str:
    """Normalize ``label`` to a key that ignores case and whitespace.

    Punctuation is preserved, so that 7.5 mg differs from 75 mg.
    """
    return "".join(normalize_label(str(label)).split())


def split_words(header: str) -> set[str]:
    """Split ``header`` into its lowercase words and numbers."""
    return set(re.findall(r"[^\W\d_]+|\d+", header.casefold()))


def has_time_word(header: str) -> bool:
    words = split_words(header)
    return bool(words & _TIME_WORDS) and ("time" in words or not has_survival_word(header))


def has_survival_word(header: str) -> bool:
    words = split_words(header)
    return "x" not in words and bool(words & _SURVIVAL_WORDS)


def is_generic_time_header(header: str) -> bool:
    words = split_words(header)
    return bool(words & _TIME_WORDS) and words <= _TIME_WORDS | {"in"}


def is_generic_survival_header(header: str) -> bool:
    """Test whether ``header`` is blank or has only generic words, such as ``overall survival``."""
    return split_words(header) <= _GENERIC_SURVIVAL_WORDS


def is_auxiliary_header(header: str) -> bool:
    """Test whether ``header`` denotes a count, a standard error or a confidence limit."""
    return _AUXILIARY_HEADER_PATTERN.fullmatch(normalize_name(header)) is not None


def remove_role_affix(header: str) -> str:
    """Extract the curve name from a ``header`` such as ``drug y`` or ``Survival (drug)``.

    Return ``header`` unchanged if it has no such prefix or suffix.
    """
    match = re.fullmatch(r"(?i)(.+?)[ _.]+(?:y|surv|survival)", header) or re.fullmatch(
        r"(?i)surv(?:ival)?(?: ?\((.+)\)|[ _.:]+(.+))", header
    )
    return match[match.lastindex or 0] if match else header
