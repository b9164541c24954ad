import matplotlib
import pytest
from click.testing import CliRunner

from metacurve.cli import main
from metacurve.documents.images import rendering


@pytest.fixture
def metacurve(monkeypatch):
    """Return a function that runs the CLI with ``arguments`` and asserts the exit ``status``.

    PNG files have screen resolution, which is quicker to draw and encode.
    """
    monkeypatch.setattr(rendering, "PRINT_DPI", rendering.SCREEN_DPI)

    def invoke_command(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    # A report command applies its style to every later figure of the process.
    with matplotlib.rc_context():
        yield invoke_command
