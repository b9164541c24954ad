import os
from pathlib import Path

import pytest

from metacurve.cli.garbage_collection import freeze_imports

TESTS_DIRECTORY = Path(__file__).parent
GENERATED_DIRECTORY = TESTS_DIRECTORY / "chapters" / "generated"


@pytest.fixture(scope="session")
def reference():
    """The directory of third-party reference files, which are not distributed."""
    directory = os.environ.get("METACURVE_REFERENCE_DATA")
    if not directory:
        pytest.skip("METACURVE_REFERENCE_DATA does not name the directory of reference files")
    return Path(directory)


@pytest.fixture
def small_book(monkeypatch, tmp_path):
    """Substitute a book of two short chapters and a report, and change to an empty directory."""
    monkeypatch.setattr(
        "metacurve.resources._ROOT_DIRECTORY", TESTS_DIRECTORY / "notebooks" / "small_book"
    )
    monkeypatch.chdir(tmp_path)


def pytest_configure(config):
    """Generate the notebooks before collection, since nbval collects only existing files."""
    requested_paths = [Path(argument.partition("::")[0]).resolve() for argument in config.args]
    config.runs_chapters = any(
        path == GENERATED_DIRECTORY or path in GENERATED_DIRECTORY.parents
        for path in requested_paths
    )
    if config.runs_chapters and not hasattr(config, "workerinput"):
        _generate_notebooks()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Omit the test modules and their imports from every garbage collection."""
    with freeze_imports():
        return (yield)


def _generate_notebooks():
    import nbformat

    from metacurve.notebooks import chapters, conversion, inline_expressions

    GENERATED_DIRECTORY.mkdir(exist_ok=True)
    for stale_path in GENERATED_DIRECTORY.glob("*.ipynb"):
        stale_path.unlink()
    # test_reruns.py executes the chapters that take data.
    for chapter_name in set(chapters.list_chapters()) - set(chapters.list_chapters_with_data()):
        notebook = conversion.convert_chapter(chapters.load_chapter(chapter_name))
        inline_expressions.convert_prose_cells(notebook)
        nbformat.write(notebook, GENERATED_DIRECTORY / f"{chapter_name}.ipynb")


def pytest_terminal_summary(terminalreporter):
    passed_files = [
        report.nodeid.partition("::")[0] for report in terminalreporter.getreports("passed")
    ]
    if cell_chapter_names := [Path(file).stem for file in passed_files if file.endswith(".ipynb")]:
        chapter_names = sorted(set(cell_chapter_names))
        terminalreporter.write_line(
            f"nbval ran {len(cell_chapter_names)} cells of {len(chapter_names)} chapters: "
            f"{', '.join(chapter_names)}"
        )
