"""Registry entries for models, which import a model's package only when it is used."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar, TypeAliasType, get_args


@dataclass(frozen=True)
class ModelEntry:
    """The registry entry of one model in a subject package (``accuracy`` or ``harms``).

    The package name and the default exports are derived from ``name``. For example, ``"two-stage"``
    has the package ``two_stage``, and exports ``fit_two_stage`` and ``TwoStageFit``.

    Attributes
    ----------
    subject : str
        The package that contains the model, ``"accuracy"`` or ``"harms"``. A subclass sets it.
    name : str
        The name in options, flags and tables.
    exports : tuple of str, optional
        The names of the fit function and the result class, if they are not the default ones.
    """

    subject: ClassVar[str]
    name: str
    exports: tuple[str, str] | None = None

    @property
    def identifier(self) -> str:
        return self.name.replace("-", "_")

    @property
    def exported_names(self) -> tuple[str, str]:
        class_name = f"{self.identifier.title().replace('_', '')}Fit"
        return self.exports or (f"fit_{self.identifier}", class_name)

    @property
    def function_name(self) -> str:
        return self.exported_names[0]

    def import_package(self) -> ModuleType:
        """Import the model's package."""
        return importlib.import_module(f"metacurve.{self.subject}.{self.identifier}")

    def load_function(self) -> Callable[..., Any]:
        """Import the model's package, and return its fit function."""
        return getattr(self.import_package(), self.function_name)


def register_models[Entry: ModelEntry](*entries: Entry) -> frozendict[str, Entry]:
    """Return an immutable mapping of ``entries`` by name, preserving their order."""
    return frozendict({entry.name: entry for entry in entries})


def list_exports(models: Mapping[str, ModelEntry]) -> list[str]:
    """List the names of the fit function and the result class of each of ``models``."""
    return [export_name for entry in models.values() for export_name in entry.exported_names]


def load_export(models: Mapping[str, ModelEntry], module_name: str, name: str) -> Any:
    """Import and return the fit function or result class ``name`` of one of ``models``.

    If no model exports ``name``, raise the ``AttributeError`` that the ``__getattr__`` of module
    ``module_name`` requires.
    """
    for entry in models.values():
        if name in entry.exported_names:
            return getattr(entry.import_package(), name)
    raise AttributeError(f"module {module_name!r} has no attribute {name!r}")


def get_choices(option_type: TypeAliasType) -> tuple[Any, ...]:
    """Return the permitted values of ``option_type``, which is an alias of a ``Literal``."""
    return get_args(option_type.__value__)
