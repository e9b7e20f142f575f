import subprocess
import sys

import pytest

from tinygrad_nn import Tensor
from tinygrad_nn.viz import Drawing, draw


@pytest.fixture
def drawing():
    return draw(Tensor(2.0, requires_grad=True, name="δ") * 3)


def test_saves_every_format_with_no_dot_on_the_path(drawing, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", "")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "random.py").write_text("raise SystemExit('a file of the user was imported')")
    for name, start in [
        ("a.svg", b"<?xml"),
        ("a.PNG", b"\x89PNG"),
        ("a.pdf", b"%PDF"),
        ("a.dot", b"digraph"),
    ]:
        assert drawing.save(f"new/folder/{name}").read_bytes().startswith(start)
    assert (tmp_path / "new/folder/a.dot").read_text("utf-8") == drawing.source
    assert capfd.readouterr() == ("", "")


def test_shows_itself_in_a_notebook(drawing):
    assert "<svg" in drawing._repr_svg_()


@pytest.mark.parametrize("name", ["graph.jpg", "graph"])
def test_an_unknown_format_is_refused(drawing, tmp_path, name):
    with pytest.raises(ValueError, match="svg, png, pdf, dot"):
        drawing.save(tmp_path / name)


def test_a_failed_rendering_leaves_the_old_file(drawing, tmp_path):
    path = tmp_path / "graph.svg"
    path.write_text("old")
    with pytest.raises(TimeoutError, match="max_nodes"):
        drawing.save(path, timeout=0)
    with pytest.raises(RuntimeError, match="Graphviz failed"):
        Drawing("digraph { a -> ").save(path)
    assert path.read_text() == "old"


def test_importing_loads_no_drawing_library():
    script = "import sys, tinygrad_nn.viz; print({'graphviz', 'pygraphviz', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
