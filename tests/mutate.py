"""Break the package on purpose, one line at a time, and see that the default suite notices.

    python tests/mutate.py [WORD]    # only the breaks with WORD in their name or file

The breaks are made in a temporary copy of the checkout.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
#: The tests to try first for each part. The whole suite runs only if these pass.
NEAREST = {"autograd": "tests/autograd", "compiler": "tests/compiler", "staging": "tests/staging"}


class Mutation(NamedTuple):
    name: str
    file: str
    old: str
    new: str


MUTATIONS = [
    Mutation(
        "a shared node keeps only its last gradient",
        "autograd/backward.py",
        "= earlier + part",
        "= part",
    ),
    Mutation(
        "a slice's gradient is added into an array that others hold",
        "autograd/backward.py",
        "parent in private",
        "True",
    ),
    Mutation(
        "the mask of a dropped branch reaches only one op back",
        "autograd/backward.py",
        "if is_masked or op.selects:",
        "if op.selects:",
    ),
    Mutation(
        "a stretched axis gets the mean of its gradients",
        "autograd/backward.py",
        "gradient.sum(axis=stretched,",
        "gradient.mean(axis=stretched,",
    ),
    Mutation(
        "both sides of a tie get the whole gradient",
        "autograd/ops/arithmetic.py",
        "np.where(ties, g * 0.5, 0)",
        "np.where(ties, g, 0)",
    ),
    Mutation(
        "0ᵇ has a slope of NaN in b",
        "autograd/ops/arithmetic.py",
        "np.log(np.where(a == 0, 1, a).astype(y.dtype))",
        "np.log(np.where(a == 0, 0, a).astype(y.dtype))",
    ),
    Mutation(
        "ReLU has slope 1 at 0",
        "autograd/ops/activations.py",
        "only_where(y > 0, g)",
        "only_where(x >= 0, g)",
    ),
    Mutation(
        "a transposition is repeated, not undone",
        "autograd/ops/shaping.py",
        "[axes.index(k) for k in range(len(axes))]",
        "axes",
    ),
    Mutation(
        "a value that a repeated index overwrote still gets a gradient",
        "autograd/ops/indexing.py",
        "index) == turns",
        "index) >= turns",
    ),
    Mutation(
        "cumprod's rule skips terms on long axes",
        "autograd/ops/reductions.py",
        "reach * 2",
        "reach * reach + 1",
    ),
    Mutation(
        "x − (−0) is simplified to x",
        "compiler/build.py",
        " and not np.signbit(scalars[1])",
        "",
    ),
    Mutation(
        "adding a scatter forgets what it scattered into",
        "compiler/build.py",
        "target.node.operands[0].scalar != 0",
        "False",
    ),
    Mutation(
        "a scatter writes into an array that others read",
        "compiler/simplify.py",
        "uses[source] > 1 or ",
        "",
    ),
    Mutation(
        "a node is fused into a kernel that also reads it out of order",
        "compiler/fuse.py",
        "direct = all(",
        "direct = any(",
    ),
    Mutation(
        "an update overwrites an input that its own kernel reads out of order",
        "compiler/memory.py",
        "view.is_whole and node.op not in",
        "node.op not in",
    ),
    Mutation(
        "an update overwrites an input that a later kernel reads",
        "compiler/memory.py",
        "last_reader.get(old, -1), writer[node]",
        "min(last_reader.get(old, -1), writer[node]), writer[node]",
    ),
    Mutation(
        "a reduction takes in the lanes past its tail",
        "compiler/llvm/loops.py",
        "if along and point[vector].length < lanes and not harmless:",
        "if False:",
    ),
    Mutation(
        "a strided load reads past its last element",
        "compiler/llvm/vectors.py",
        "(count - 1) * abs(stride) + 1",
        "count * abs(stride)",
    ),
    Mutation(
        "maximum loses a NaN on its left",
        "compiler/llvm/elementwise.py",
        'self("where", self.isnan(a), a, winner)',
        "winner",
    ),
    Mutation(
        "machine code is used again though a value that it was traced for has changed",
        "staging/variant.py",
        "all(same(values[k], value) for k, value in self._pins)",
        "True",
    ),
]


def first_failure(copy, *paths):
    """The first test that fails, or None. A stray memory access kills pytest, which counts too."""
    command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", *paths]
    environment = os.environ | {"PYTHONPATH": str(copy)}
    done = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)
    if done.returncode == 0:
        return None
    if done.returncode < 0:
        return " ".join([*re.findall(r" in (test_\w+)", done.stderr)[:1], "(crashed)"])
    if failed := re.search(r"^(?:FAILED|ERROR) (\S+::\S+)", done.stdout, re.MULTILINE):
        return failed[1]
    sys.exit(f"The suite did not run:\n{done.stdout}{done.stderr}")


def catcher(copy, mutation):
    file = copy / "tinygrad_nn" / mutation.file
    source = file.read_text("utf-8")
    if source.count(mutation.old) != 1:
        sys.exit(f"{mutation.file} should hold {mutation.old!r} once. Update the table.")
    file.write_text(source.replace(mutation.old, mutation.new), "utf-8")
    failure = first_failure(copy, NEAREST[mutation.file.split("/")[0]]) or first_failure(copy)
    file.write_text(source, "utf-8")
    return failure


def main(word=""):
    chosen = [mutation for mutation in MUTATIONS if word in mutation.name or word in mutation.file]
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "checkout")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "output"))
        if failure := first_failure(copy):
            sys.exit(f"{failure} fails with nothing broken.")
        caught = 0
        for mutation in chosen:
            failure = catcher(copy, mutation)
            caught += failure is not None
            print(f"{mutation.name}: {failure or 'SURVIVED'}", flush=True)
    print(f"{caught} of {len(chosen)} caught")
    sys.exit(caught < len(chosen))


if __name__ == "__main__":
    main(*sys.argv[1:])
