"""Remove the Thebe scripts, which Jupyter Book always adds and this book does not use.

They reference an external server, and are added twice, which raises an error in the browser.
"""

from typing import Any


def drop_scripts(app: Any, page_name: str, template: str, context: dict[str, Any], _: Any) -> None:
    scripts = context["script_files"]
    scripts[:] = [
        script for script in scripts if "thebe" not in f"{script.filename}{script.attributes}"
    ]


def setup(app: Any) -> dict[str, bool]:
    app.connect("html-page-context", drop_scripts)
    return {"parallel_read_safe": True}
