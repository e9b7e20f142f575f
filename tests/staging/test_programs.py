"""Programs as users write them. Each is run plain and compiled, and must give the same both ways."""

import collections
import dataclasses
import gc
import logging
import os
import sys
import types
import weakref

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.staging.test_jit import BATCH, X, trainer, warm
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.arrays import leaves
from tinygrad_nn.compiler import trace
from tinygrad_nn.staging import reach

PROGRAMS = []
program = PROGRAMS.append


def linear(inputs=3, outputs=3):
    return nn.Linear(inputs, outputs, dtype=np.float64)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


@program
def trainer_class_with_a_config_and_a_moving_average(jit):
    @dataclasses.dataclass(frozen=True, slots=True)
    class Config:
        decay: float = 0.9

    class Trainer:
        def __init__(self):
            self.config, self.model, self.total = Config(), linear(), 0.0
            self.optimizer = optim.AdamW(self.model.parameters(), lr=0.1)
            self.average = [p.detach() for p in self.model.parameters()]
            self.recent = collections.deque([0.0] * 3, maxlen=3)
            self.step = jit(self.step)

        def step(self, x):
            logging.getLogger("trainer").debug("a step")
            loss = descend(self.optimizer, (self.model(x) ** 2).mean())
            with tg.no_grad():
                for mean, p in zip(self.average, self.model.parameters()):
                    mean += (1 - self.config.decay) * (p - mean)
            self.total += loss.item()
            self.recent.append(loss.item())

    it = Trainer()
    for turn in range(12):
        it.step(BATCH[0])
        if turn == 6:
            it.config, it.total = Config(0.5), 0.0
        yield it.average, it.total, list(it.recent)


@program
def adversaries_that_freeze_each_other(jit):
    maker, judge = linear(), linear(3, 1)
    first, second = (optim.Adam(net.parameters(), lr=0.1) for net in (maker, judge))

    @jit
    def train_judge(x):
        judge.requires_grad_(True).train()
        return descend(second, (judge(maker(x).detach()).tanh() - judge(x).tanh()).mean())

    @jit
    def train_maker(x):
        judge.requires_grad_(False).eval()
        return descend(first, -judge(maker(x)).tanh().mean())

    for _ in range(8):
        yield train_judge(BATCH[0]), judge.weight.requires_grad, judge.training
        yield train_maker(BATCH[0]), judge.weight.requires_grad, judge.training


@program
def recurrent_state_and_stored_activations(jit):
    cell, kept = linear(), types.SimpleNamespace(h=Tensor(np.zeros(3)), seen=None, total=Tensor(0.0))
    optimizer = optim.SGD(cell.parameters(), lr=0.1)

    @jit
    def step(x):
        kept.h = kept.seen = cell(x + kept.h.detach()).tanh()
        kept.total += descend(optimizer, kept.h.sum())

    for turn in range(9):
        step(X * turn)
        if turn == 5:
            kept.h = Tensor(np.zeros(3))
        yield kept.h, kept.seen, kept.total


@program
def models_as_arguments_with_tied_weights_and_a_new_precision(jit):
    models = [nn.Sequential(layer, nn.Tanh(), layer) for layer in (linear(), linear())]
    pairs = [(model, optim.SGD(model.parameters(), lr=0.1)) for model in models]
    step = jit(lambda model, optimizer, x: descend(optimizer, model(x).sum()))
    for turn in range(8):
        if turn == 4:
            models[0].astype(np.float32)
        yield [step(*pair, X) for pair in pairs]


@program
def a_tensor_passed_twice_or_also_reached(jit):
    total, other = Tensor(X), Tensor(X)

    @jit
    def add(a, b):
        total[...] = total + 1
        return a + b

    @jit
    def double(a, b):
        a *= 2
        return b + 1

    for arguments in [(other, other)] * 3 + [(total, other)] * 3 + [(total, total)] * 3:
        yield add(*arguments), double(*arguments)


@program
def lists_and_empty_and_zero_dimensional_arrays(jit):
    function = jit(lambda x: (np.sum(x) * 2, np.multiply(x, 2)))
    for x in ([1, 2], [3, 4], [1.0, 2.0], [3.0, 4.0], np.zeros((0, 3)), np.array(2.0), np.float32(3)):
        yield [function(x) for _ in range(3)]


@program
def large_arguments_and_results(jit):
    function, x = jit(lambda a, b: (a, a + b, a + b, b.T)), np.arange(6000.0).reshape(100, 60)
    results = []
    for turn in range(6):
        results.append(function(x, x if turn % 2 else np.asfortranarray(x)))
        x = results[-1][1] + 0
        results[-1][2][0] = 7
    yield results


@program
def an_error_in_the_middle(jit):
    model, _, step = trainer()
    step = jit(step)
    for turn in range(8):
        if turn in (1, 5):
            with pytest.raises(ValueError, match="label 7"):
                step(BATCH[0], np.full(5, 7))
        yield step(*BATCH), model.state_dict()


@program
def code_that_is_edited_in_a_notebook(jit):
    class Network(nn.Module):
        def forward(self, x):
            return x + 1

    def helper(x):
        return x * 2

    network = Network()
    function = jit(lambda x: helper(network(x)))
    yield [function(X) for _ in range(3)]
    Network.forward = lambda self, x: x + 5
    yield [function(X) for _ in range(3)]
    helper.__code__ = (lambda x: x * 3).__code__
    yield [function(X) for _ in range(3)]


@program
def a_compiled_method_inside_a_compiled_function(jit):
    class Scaler:
        k = 2

        @jit
        def scaled(self, x):
            return x * self.k

    scaler = Scaler()
    function = jit(lambda x: scaler.scaled(x) + 1)
    for Scaler.k in (2, 3):
        yield [function(X) for _ in range(3)]


@program
def a_view_of_what_it_writes(jit):
    base = Tensor(np.zeros((2, 3)))

    @jit
    def bump(row):
        base[...] = base + 1
        return row + 0

    first = base[0]
    for _ in range(5):
        yield bump(base[1]), bump(first)


@program
def a_rate_that_is_set_inside(jit):
    model = linear()
    optimizer = optim.SGD(model.parameters())

    @jit
    def step(lr):
        optimizer.lr = lr
        return descend(optimizer, (model(X) ** 2).sum())

    for turn in range(6):
        yield step(np.cos(turn / 9) / 99), optimizer.lr


@program
def state_that_is_reset_for_each_sequence_and_changes_shape(jit):
    cell, kept = linear(), types.SimpleNamespace(h=None, seen=None)

    @jit
    def step(x):
        kept.seen = cell(x if kept.h is None else x + kept.h)
        kept.h = kept.seen.detach().mean(0)

    for _ in range(7):
        kept.h = None
        for rows in (2, 5, 5, 5, 5):
            step(BATCH[0][:rows])
            yield kept.h, kept.seen


@pytest.mark.parametrize("program", PROGRAMS)
def test_compiled_gives_what_plain_gives(program):
    made = []

    def results(jit):
        tg.manual_seed(0)
        return [np.array(x.numpy() if isinstance(x, Tensor) else x) for r in program(jit) for x in leaves(r)]

    compiled = results(lambda function: made.append(tg.jit(function)) or made[-1])
    for ours, plain in zip(compiled, results(lambda function: function), strict=True):
        tolerance = 1e-5 if plain.dtype == np.float32 else 1e-10
        np.testing.assert_allclose(ours, plain, rtol=tolerance, atol=tolerance, strict=True)
    assert made[-1].compiled


@pytest.mark.parametrize("how", ["rebound", "in place", "from None"])
def test_a_gradient_into_the_call_before_is_refused(how):
    cell, h = linear(), Tensor(np.zeros(3))
    kept = types.SimpleNamespace(h=None if how == "from None" else h)

    @tg.jit
    def step(x):
        new = cell(x if kept.h is None else x + kept.h).tanh()
        new.sum().backward()
        if how == "in place":
            kept.h[...] = new
        else:
            kept.h = new

    with pytest.raises(tg.TraceError, match=r"test_programs.py.*kept\.h.* into the call before"):
        warm(step, X)


def test_it_follows_values_by_less_usual_routes(monkeypatch):
    module, table, masked = types.ModuleType("my_settings"), {"k": 1}, np.ma.masked_less([1, 1], 0)
    reference, proxy, values = weakref.ref(module), types.MappingProxyType(table), table.values()
    scaled = np.vectorize(lambda a: a * module.k)
    monkeypatch.setitem(sys.modules, "my_settings", module)

    def importing(x):
        import my_settings

        return x * my_settings.k

    functions = [
        importing,
        lambda x: x * reference().k,
        lambda x: x * proxy["k"],
        lambda x: x * sum(values),
        lambda x: x * scaled(1),
        lambda x: x * masked.sum(),
        lambda x: x * int(os.environ["MY_SCALE"]),
    ]
    functions = list(map(tg.jit, functions))
    for k in (2, 1):
        module.k = table["k"] = k
        masked.mask = [False, k == 1]
        monkeypatch.setenv("MY_SCALE", str(k))
        np.testing.assert_array_equal([warm(function, X) for function in functions], [X * k] * len(functions))


def test_catching_an_error_that_depends_on_values_is_refused():
    def inverse(matrix):
        try:
            return np.linalg.inv(matrix)
        except np.linalg.LinAlgError:
            return matrix

    with pytest.raises(tg.TraceError, match="catches a LinAlgError"):
        tg.jit(inverse)(np.zeros((2, 2)))


def test_text_made_of_a_computed_value_is_refused():
    with pytest.raises(tg.TraceError, match="text with a number"):
        tg.jit(lambda x: f"loss {x.sum():.3f}")(X)


def test_a_refused_call_puts_back_all_that_it_changed():
    w, velocity, rng = Tensor(X, requires_grad=True), np.ones(3), np.random.default_rng(0)
    counts, seen = collections.Counter(a=2), {1}

    def step(x):
        w.requires_grad = False
        velocity[...] *= 0.5
        counts["b"] += 1
        seen.add(2)
        return rng.random() if x.sum() > 0 else 0

    with pytest.raises(tg.TraceError):
        tg.jit(lambda x: (rng.random(), step(x)))(X)
    assert w.requires_grad and velocity.tolist() == [1, 1, 1] and counts == {"a": 2} and seen == {1}
    assert rng.random() == np.random.default_rng(0).random()
    items = iter([1, 2])
    for function in (lambda x: x * next(items), lambda x: x * sum(items)):
        with pytest.raises(tg.TraceError, match="may advance items"):
            tg.jit(function)(X)
    assert list(items) == [1, 2]


def test_old_arguments_are_let_go(monkeypatch):
    monkeypatch.setattr(sys.modules["tinygrad_nn.staging.jit"], "_MOST_SIGNATURES", 2)

    @tg.jit
    def count(holder):
        holder.count += 1

    weights = []
    for _ in range(5):
        holder = types.SimpleNamespace(count=0, weight=Tensor(X))
        warm(count, holder)
        weights.append(weakref.ref(holder.weight))
    gc.collect()
    assert [weight() is None for weight in weights] == [True] * 3 + [False] * 2


def test_an_endless_loop_is_refused(monkeypatch):
    monkeypatch.setattr(trace, "MOST_CALLS", 1000)

    def endless(x):
        while True:
            x = x + 1

    with pytest.raises(tg.TraceError, match="over 1,000 NumPy calls; compile the body"):
        tg.jit(endless)(X)


def test_too_many_python_values_are_refused():
    numbers = list(range(10 * reach.MOST_PLACES))
    with pytest.raises(tg.TraceError, match=r"over 100,000 Python values, such as numbers\["):
        tg.jit(lambda x: x * numbers[0])(X)
