"""Validate the arguments of public functions. Each error names the option and its valid values."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Hashable, Iterable
from numbers import Integral
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike

from metacurve.errors import DataError
from metacurve.numerics.arrays import Floats


def require_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Raise a ``DataError`` that names ``option`` unless ``value`` is one of ``choices``."""
    valid_values = list(choices)
    if not isinstance(value, Hashable) or value not in valid_values:
        remedy = (
            f"Choose from {_format_choices(valid_values)}."
            if valid_values
            else "The data have no valid value for it."
        )
        raise DataError(f"{option} cannot be {value!r}. {remedy}", options=(option,))


def require_integer(option: str, value: object, *, minimum: int) -> None:
    """Raise a ``DataError`` that names ``option`` unless ``value`` is an integer ≥ ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise DataError(
            f"{option} must be an integer of at least {minimum}, not {value!r}.", options=(option,)
        )


def parse_numbers(option: str, values: ArrayLike) -> Floats:
    """Convert ``values``, one or more finite numbers, to a 1-D float array.

    Any other input raises a ``DataError`` that names ``option``.
    """
    try:
        array = np.asarray(values, dtype=float).ravel()
    except TypeError, ValueError:
        array = np.array([])
    if not array.size or not np.isfinite(array).all():
        raise DataError(
            f"{option} must be a number or a list of numbers, not {values!r}.", options=(option,)
        )
    return array


def resolve_name(option: str, value: object, names: Iterable[str]) -> str:
    """Return the element of ``names`` that ``value`` matches, ignoring case and whitespace.

    If there is neither an exact nor a unique match, raise a ``DataError`` that names ``option``.
    """
    valid_names = list(names)
    matching_names = [
        name for name in valid_names if _normalize_name(name) == _normalize_name(value)
    ]
    resolved_name = matching_names[0] if len(matching_names) == 1 else value
    require_choice(option, resolved_name, valid_names)
    return str(resolved_name)


def resolve_names(option: str, values: object, names: Iterable[str]) -> list[str]:
    """Match each of ``values`` to ``names`` with :func:`resolve_name`, and remove duplicates.

    ``values`` is ``None``, one name or an iterable of names. ``option`` is the keyword that an
    error message names.
    """
    if values is None:
        return []
    valid_names = list(names)
    requested_names = (
        values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
    return list(
        dict.fromkeys(resolve_name(option, value, valid_names) for value in requested_names)
    )


def validate_options[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate ``function`` to reject unknown keywords and values that violate their annotations.

    The validated annotations are ``Literal`` and ``bool``, optionally with ``None``, and the
    dataset classes, which have a ``reader_name``.
    """
    parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    choices = {
        parameter_name: _list_choices(parameter.annotation)
        for parameter_name, parameter in parameters.items()
    }
    reader_names = {
        parameter_name: getattr(parameter.annotation, "reader_name", None)
        for parameter_name, parameter in parameters.items()
    }

    @functools.wraps(function)
    def call_validated(*args: P.args, **kwargs: P.kwargs) -> R:
        for parameter_name, value in [*zip(parameters, args, strict=False), *kwargs.items()]:
            if parameter_name not in parameters:
                valid_names = _format_choices(
                    valid_name for valid_name in parameters if valid_name != "self"
                )
                raise TypeError(
                    f"{function.__name__}() has no option {parameter_name!r}. "
                    f"It takes {valid_names}."
                )
            if choices[parameter_name]:
                require_choice(parameter_name, value, choices[parameter_name])
            if reader_name := reader_names[parameter_name]:
                _require_dataset(function.__name__, value, reader_name)
        return function(*args, **kwargs)

    return call_validated


def _list_choices(annotation: Any) -> tuple[object, ...]:
    """Return the values that ``annotation`` permits, or ``()`` if they are not a finite set."""
    if isinstance(annotation, TypeAliasType):
        return _list_choices(annotation.__value__)
    if get_origin(annotation) is Union:
        member_choices = [_list_choices(member) for member in get_args(annotation)]
        return tuple(*member for member in member_choices) if all(member_choices) else ()
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    if annotation is bool:
        return True, False
    return (None,) if annotation is type(None) else ()


def _require_dataset(function_name: str, value: object, reader_name: str) -> None:
    if str(getattr(value, "reader_name", None)) != reader_name:
        raise DataError(
            f"{function_name} takes data from {reader_name}, not {type(value).__name__}. "
            f"Pass your file or table to {reader_name} first."
        )


def _normalize_name(name: object) -> str:
    return "".join(str(name).casefold().split())


def _format_choices(values: Iterable[object]) -> str:
    return ", ".join(map(repr, values))
