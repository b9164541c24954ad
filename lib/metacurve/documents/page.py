"""The self-contained HTML page of a report or of a rerun chapter."""

import base64
import hashlib
import html
from importlib.resources import files
from string import Template


def render_page(title: str, body: str, style: str, script: str = "") -> str:
    """Render a page of the HTML ``body``, with the CSS ``style`` after the common rules.

    ``title`` is plain text. The page's security policy allows no script other than ``script``.
    """
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template((files(__package__) / "page.html").read_text(encoding="utf-8")).substitute(
        title=html.escape(title),
        style=style,
        body=f"{body}\n<script>{script}</script>" if script else body,
        script_policy=f"; script-src 'sha256-{script_hash}'" if script else "",
    )
