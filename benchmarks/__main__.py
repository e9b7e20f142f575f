"""Time tinygrad_nn beside its peers, and print Markdown tables. Needs `pip install ".[bench]"`."""

import argparse
import importlib
from pathlib import Path

SECTIONS = {
    "seven": "dense.seven",
    "ops": "engine.ops",
    "random": "dense.random",
    "ceiling": "dense.ceiling",
    "deep": "deep.steps",
    "transforms": "engine.transforms",
    "start": "costs.start",
    "compiling": "costs.compiling",
    "memory": "costs.memory",
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "sections", nargs="*", metavar="section", help=f"any of {', '.join(SECTIONS)} (default: all)"
)
parser.add_argument("--only", nargs="+", metavar="NAME", help="just these rows of `seven` or `deep`")
parser.add_argument("--seed", type=int, default=2027, help="draws the networks of `random`")
parser.add_argument(
    "--save", type=Path, metavar="JSON", help="keep the times of `seven`, for benchmarks/chart.py"
)
options = parser.parse_args()
if unknown := set(options.sections) - set(SECTIONS):
    parser.error(f"there is no section {', '.join(unknown)}")
for section in options.sections or SECTIONS:
    module, function = SECTIONS[section].split(".")
    getattr(importlib.import_module(f"benchmarks.{module}"), function)(options)
