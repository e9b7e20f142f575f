import json
from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).parents[2] / "examples" / "tutorial.ipynb"


def test_the_notebook_stores_no_outputs():
    assert not any(cell.get("outputs") for cell in json.loads(NOTEBOOK.read_text("utf-8"))["cells"])


@pytest.mark.slow
def test_the_notebook_runs_and_its_results_are_rich(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel chooses the one that shows plots inline
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]

    def shown(call, kind):
        (cell,) = [cell for cell in cells if call in cell.source]
        return "".join(output.get("data", {}).get(kind, "") for output in cell.outputs)

    assert "sigmoid" in shown("tg.draw(E)", "image/svg+xml")
    assert "δ = " in shown("tg.draw_network", "image/svg+xml")
    assert "δ<sub>5</sub>" in shown("tg.explain", "text/html")
    assert "(kept)" in shown("tg.fit", "text/html")
    for call in ("plot_boundary_updates", "history.plot", "plot_decision_regions"):
        assert shown(call, "image/png")
    assert not [output for cell in cells for output in cell.outputs if output.get("name") == "stderr"]
