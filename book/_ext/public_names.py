"""Define the directive ``.. public:: MODULE KIND``, which documents MODULE's exports of KIND."""

import importlib
import inspect
from typing import Any

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from metacurve.harms import FollowUp
from metacurve.results import Result

VERB_ORDER = ("read", "review", "fit")


def classify_export(export_name: str, exported_object: Any) -> str:
    if inspect.isfunction(exported_object):
        return "plots" if export_name.startswith("plot_") else "functions"
    is_result = inspect.isclass(exported_object) and issubclass(exported_object, Result | FollowUp)
    return "results" if is_result else "designs"


def get_sort_key(export_name: str) -> tuple[list[bool], str]:
    return [export_name.partition("_")[0] != verb for verb in VERB_ORDER], export_name


def format_entry(export_name: str, exported_object: Any, kind: str) -> str:
    if inspect.isfunction(exported_object):
        return f".. autofunction:: {export_name}\n"
    if kind == "results":
        # Users never construct a result, so its constructor's arguments are left out.
        options = "   :members:\n   :show-inheritance:\n"
        return f".. autoclass:: {export_name}()\n{options}"
    if inspect.isclass(exported_object):
        return f".. autoclass:: {export_name}\n   :members:\n"
    scenario_count = len(exported_object.scenarios)
    count_phrase = f"{scenario_count} scenario{'s' * (scenario_count > 1)}"
    design_name = type(exported_object.scenarios[0]).__name__
    return (
        f".. py:data:: {export_name}\n\n"
        f"   A :class:`~.Study` of {count_phrase}: see :class:`{design_name}`.\n"
    )


class PublicDirective(SphinxDirective):
    required_arguments = 2

    def run(self) -> list[nodes.Node]:
        package_name, kind = self.arguments
        module = importlib.import_module(package_name)
        exports = {
            export_name: getattr(module, export_name)
            for export_name in sorted(module.__all__, key=get_sort_key)
        }
        selected_exports = {
            export_name: exported_object
            for export_name, exported_object in exports.items()
            if classify_export(export_name, exported_object) == kind
        }
        link_line = " · ".join(f":obj:`{export_name}`" for export_name in selected_exports)
        entries = [
            format_entry(export_name, exported_object, kind)
            for export_name, exported_object in selected_exports.items()
        ]
        return self.parse_text_to_nodes(
            "\n".join([f".. currentmodule:: {package_name}\n", f"{link_line}\n", *entries])
        )


def setup(app: Any) -> dict[str, bool]:
    app.add_directive("public", PublicDirective)
    return {"parallel_read_safe": True}
