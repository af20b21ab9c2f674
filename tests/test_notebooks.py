"""Runs every notebook in examples/ on a real kernel."""

import shutil
import textwrap
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_progress_bar_leaves_nothing_behind():
    source = """
        import time
        from bayesdsl.engines.progress import Progress
        with Progress() as bar:
            bar.expect(10)
            for _ in range(10):
                time.sleep(0.1)
                bar.advance(1)
    """
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(textwrap.dedent(source))])
    (output,) = NotebookClient(notebook, timeout=600).execute().cells[0].outputs
    assert (output.output_type, output.data) == ("display_data", {"text/plain": ""})


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_runs_and_shows_its_results(path, tmp_path, monkeypatch):
    # The kernel must choose its own back end, as a user's does.
    monkeypatch.delenv("MPLBACKEND", raising=False)
    folder, notebook = shutil.copytree(EXAMPLES, tmp_path / "examples"), nbformat.read(path, 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in cells:
        errors = [output.traceback for output in cell.outputs if output.output_type == "error"]
        # A mistake shows its diagnostic alone, with none of our frames.
        assert [len(traceback) for traceback in errors] == [1] * ("raises-exception" in cell.metadata.get("tags", ()))
        assert [output.text for output in cell.outputs if output.get("name") == "stderr"] == []
        if "bd.plot_" in cell.source:
            assert sum("image/png" in output.get("data", ()) for output in cell.outputs) >= 1
    assert any("text/html" in output.get("data", ()) for cell in cells for output in cell.outputs)
