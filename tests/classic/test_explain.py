import copy
import shutil
import subprocess
from html import escape
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.classic.explain import explain

NAMES = ["w\\", "<in> <out>", "enc:0", "a\\|{b", "x&amp;y", "δ₁", "a_{1} $5%"]


@pytest.fixture
def mazur():
    """Matt Mazur's "A Step by Step Backpropagation Example", which holds the biases fixed."""
    hidden = nn.Linear.from_weights([[0.15, 0.20], [0.25, 0.30]], 0.35)
    output = nn.Linear.from_weights([[0.40, 0.45], [0.50, 0.55]], 0.60)
    hidden.bias.requires_grad = output.bias.requires_grad = False
    model = nn.Sequential(hidden, nn.Sigmoid(), output, nn.Sigmoid())
    return explain(model, [0.05, 0.10], [0.01, 0.99], lr=0.5)


def test_mazurs_figures(mazur):
    assert_allclose(mazur.after[0], [[0.149780716, 0.19956143], [0.24975114, 0.29950229]], atol=1e-8, rtol=0)
    assert_allclose(
        mazur.after[1], [[0.35891648, 0.408666186], [0.511301270, 0.561370121]], atol=1e-8, rtol=0
    )
    assert_allclose(
        [*mazur.outputs[1], mazur.loss], [0.75136507, 0.772928465, 0.298371109], atol=1e-8, rtol=0
    )
    assert_allclose(mazur.bias_after, [[0.35, 0.35], [0.60, 0.60]])


def test_the_text_puts_the_numbers_into_the_formulas(mazur):
    lines = [" ".join(line.split()) for line in str(mazur).splitlines()]
    assert {
        "S₃ = 0.15 × 0.05 + 0.2 × 0.1 + 0.35 = 0.3775",
        "o₃ = 1 / (1 + exp(−0.3775)) = 0.5933",
        "δ₅ = 0.7514 × (1 − 0.7514) × (0.01 − 0.7514) = −0.1385 −0.1385",
        "δ₃ = 0.5933 × (1 − 0.5933) × [0.4 × (−0.1385) + 0.5 × 0.0381] = −0.008771 −0.008771",
        "Δw(3→6) = 0.5 × 0.0381 × 0.5933 = 0.0113 0.0113 0.5 0.5113",
        "The biases are held fixed.",
    } <= set(lines)
    assert "δ<sub>5</sub>" in mazur._repr_html_()
    assert r"\Delta w_{3\to 6}" in mazur.latex()


def random_model(seed):
    random = np.random.default_rng(seed)
    tg.manual_seed(seed)
    kinds = [
        nn.Sigmoid(),
        nn.Sigmoid(2.5),
        nn.Tanh(),
        nn.ReLU(),
        nn.Identity(),
        nn.Sign(),
        nn.Step(0.1, clip=0.4),
    ]
    sizes = random.integers(1, 6, random.integers(2, 6))
    model = nn.Sequential()
    for inputs, units in pairwise(sizes):
        model.append(nn.Linear(inputs, units, bias=random.random() < 0.7, dtype=np.float64))
        model.append(copy.copy(kinds[random.integers(len(kinds))]))
    return model, random.normal(size=sizes[0]), random.normal(size=sizes[-1])


@pytest.mark.parametrize("seed", range(25))
def test_the_formulas_give_the_step_that_sgd_takes(seed):
    model, x, t = random_model(seed)
    if seed % 5 == 0 and len(model) > 2:
        model[0].weight.requires_grad = False
    step = explain(model, x, t, lr=0.3)
    optimizer = optim.SGD(model.parameters(), lr=0.3)
    nn.SquaredError()(model(x), t).backward()
    optimizer.step()
    for position, layer in enumerate(model[::2]):
        assert_allclose(step.after[position], layer.weight.numpy(), atol=1e-12, rtol=0)
        assert_allclose(step.delta[position], step.autograd_delta[position], atol=1e-12, rtol=0)
        assert_allclose(step.updates[position], step.autograd_updates[position], atol=1e-12, rtol=0)
        if layer.bias is None:
            assert step.bias_after[position] is None
        else:
            assert_allclose(step.bias_after[position], layer.bias.numpy(), atol=1e-12, rtol=0)


@pytest.mark.parametrize("seed", range(25))
def test_each_written_formula_works_out_to_the_number_beside_it(seed):
    step = explain(*random_model(seed), digits=17)
    python = str.maketrans({"−": "-", "×": "*", "²": "**2", "½": "0.5", "[": "(", "]": ")", "≥": ">="})
    rows = [row for section in step._sections for row in section.rows]
    assert len(rows) > 4
    for _, formula, value, *_ in rows:
        worked = eval(formula.translate(python).replace(", else", " else"), {"exp": np.exp, "tanh": np.tanh})
        assert worked == pytest.approx(float(value.translate(python)), abs=1e-12)


def test_the_model_is_unchanged():
    tg.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1))
    model([1, 2]).sum().backward()
    before = [(p.numpy(), p.grad.numpy()) for p in model.parameters()]
    step = explain(model, [3, 4], 1)
    step.after[0][:] = 9
    for p, (weights, gradient) in zip(model.parameters(), before):
        assert p.dtype == np.float32 and (p.numpy() == weights).all() and (p.grad.numpy() == gradient).all()
    assert model.training


def test_an_example_may_come_in_any_container():
    model = nn.Linear.from_weights([1.0, 2.0])
    series = pd.Series([3, 4], index=[1, 0])
    for x in ([[3, 4]], series, np.uint8([3, 4]), Tensor([3, 4], requires_grad=True)):
        assert explain(model, x, [[1]]).delta[0].tolist() == [-10]


def test_a_large_network_says_what_it_left_out():
    tg.manual_seed(0)
    step = explain(
        nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)), np.ones(784), np.eye(10)[0]
    )
    assert step.updates[0].shape == (128, 784)
    assert "116 units of 128" in str(step) and "100,440 updates of 100,480" in str(step)
    assert len(str(step).splitlines()) < 300


def named():
    return explain(nn.Sequential({name: nn.Linear(1, 1) for name in NAMES}), [1e-7], 1)


def test_names_stay_as_typed():
    step = named()
    for name in NAMES:
        assert f"({name})" in str(step) and f"({escape(name)})" in step._repr_html_()
    for written in [
        r"(w\textbackslash{})",
        r"(\textless{}in\textgreater{} \textless{}out\textgreater{})",
        r"(a\textbackslash{}\textbar{}\{b)",
        r"(x\&amp;y)",
        r"($\delta $\textsubscript{1})",
        r"(a\_\{1\} \$5\%)",
    ]:
        assert written in step.latex()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(tmp_path):
    others = "".join(explain(*random_model(seed)).latex() for seed in range(25))
    text = named().latex(document=True).replace(r"\end{document}", others + r"\end{document}")
    (tmp_path / "step.tex").write_text(text, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "step.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]


def test_what_the_formulas_do_not_cover_is_refused():
    layer = nn.Linear(2, 2)
    for model, message in [
        (nn.Sequential(layer, nn.Softmax()), "layer 1 applies Softmax"),
        (nn.Sequential(layer, nn.LayerNorm(2)), "layer 1 applies LayerNorm"),
        (nn.Sequential(layer, nn.Tanh(), nn.ReLU()), "applies Tanh, ReLU"),
        (nn.Sequential(layer, nn.Tanh(), layer), "share their weights"),
        (nn.Sequential(layer, nn.Dropout()), r"model\.eval\(\)"),
        (nn.Tanh(), "no nn.Linear"),
    ]:
        with pytest.raises(ValueError, match=message):
            explain(model, [1, 2], [0, 1])


def test_bad_examples_are_refused():
    for x, t, message in [
        ([1, 2], 1, "one number for each output unit"),
        ([1, np.nan], [0, 1], "x must be finite"),
        ([1, 2, 3], [0, 1], "takes 2 features"),
        (np.ones((3, 2)), np.ones((3, 2)), "one example"),
        (np.ones((3, 2)), [0, 1], "one example"),
    ]:
        with pytest.raises(ValueError, match=message):
            explain(nn.Linear(2, 2), x, t)
