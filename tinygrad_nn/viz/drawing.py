"""A picture in the DOT language, and its rendering."""

from __future__ import annotations

import html
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tinygrad_nn.viz.style import GREY, INK, printable

FORMATS = ("svg", "png", "pdf", "dot")

# Graphviz holds the GIL and cannot be interrupted, so it runs in a process that can be given up on.
_RENDER = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
if sys.argv[1] == "png":
    graph.graph_attr["dpi"] = "144"
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog=graph.graph_attr["layout"]))
"""


@dataclass(frozen=True, repr=False)
class Drawing:
    """A picture that shows itself in a notebook. `source` is its DOT text."""

    source: str

    def render(self, format: str = "svg", timeout: float = 60) -> bytes:
        """The picture as "svg", "png", "pdf" or "dot". Layout is given up after `timeout` seconds."""
        if format not in FORMATS:
            raise ValueError(f"a drawing's format is one of {', '.join(FORMATS)}, not {format!r}")
        if format == "dot":
            return self.source.encode()
        command = [sys.executable, "-P", "-c", _RENDER, format]
        try:
            done = subprocess.run(command, input=self.source.encode(), capture_output=True, timeout=timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(
                f"laying out this drawing took more than {timeout} s. "
                "Fold it with depth= or max_nodes=, or pass a longer timeout="
            ) from None
        if done.returncode:
            raise RuntimeError(f"Graphviz failed:\n{done.stderr.decode(errors='replace')}")
        return done.stdout

    def save(self, path: str | os.PathLike[str], timeout: float = 60) -> Path:
        """Write a .svg, .png, .pdf or .dot file, making its folder if need be, and return its path."""
        path = Path(path)
        content = self.render(path.suffix.lower().removeprefix("."), timeout)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def _repr_svg_(self) -> str:
        return self.render().decode()

    def __repr__(self) -> str:
        return "<Drawing: save it with .save('picture.svg'), or show it in a notebook>"


def new_graph(layout: str, notes: list[str], **attributes: str) -> Any:
    """An empty `graphviz.Digraph` in our style, with `notes` (markup) as lines under the picture."""
    import graphviz

    font = {"fontname": "Helvetica", "fontsize": "12", "fontcolor": INK}
    graph = graphviz.Digraph(node_attr={**font, "shape": "plain"}, edge_attr={**font, "color": GREY})
    graph.attr(layout=layout, pad="0.15", **font, **attributes)
    if notes:
        graph.attr(label=f"<<br/>{'<br/>'.join(notes)}>", labelloc="b")
    return graph


def literal(name: object) -> str:
    """Markup that shows a user's name as typed. Graphviz reads backslashes even inside HTML labels."""
    return html.escape(printable(name), quote=False).replace("\\", "\\\\")


def colored(markup: str, color: str, size: int = 12) -> str:
    return f'<font color="{color}" point-size="{size}">{markup}</font>'
