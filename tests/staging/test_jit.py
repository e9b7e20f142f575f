import copy
import functools
import math
import os
import pickle
import random
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.arrays import dispatched
from tinygrad_nn.staging import variant

X = np.array([1.0, -2.0, 3.0])
SCALE = 2
TABLE = np.ones(3)


def warm(function, *args, **kwargs):
    """The result of the first call that runs as machine code."""
    for _ in range(7):
        result = function(*args, **kwargs)
        if function.compiled:
            return result
    raise AssertionError("it never compiled")


@pytest.fixture
def compiles(monkeypatch):
    """A list that grows by one with each compile."""
    made, executable = [], variant.Executable
    monkeypatch.setattr(variant, "_executables", type(variant._executables)())
    monkeypatch.setattr(variant, "Executable", lambda program: made.append(1) or executable(program))
    return made


def trainer(make_optimizer=lambda p: optim.Adam(p, lr=0.1), *layers):
    tg.manual_seed(1)
    model = nn.Sequential(nn.Linear(3, 4), *layers, nn.Tanh(), nn.Linear(4, 2)).astype(np.float64)
    optimizer = make_optimizer(list(model.parameters()))

    def step(x, t):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), t)
        loss.backward()
        optimizer.step()
        return loss

    return model, optimizer, step


BATCH = np.random.default_rng(0).normal(size=(5, 3)), np.array([0, 1, 1, 0, 1])


def assert_same_weights(a, b):
    for (name, x), y in zip(a.state_dict().items(), b.state_dict().values(), strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-9, atol=1e-12, err_msg=name)


def descent(optimizer_type, **settings):
    w = Tensor(1.0, requires_grad=True)
    optimizer = optimizer_type([w], **settings)

    @tg.jit
    def step():
        optimizer.zero_grad()
        (w * w).backward()
        optimizer.step()

    return w, optimizer, step


# Following Python's values


def test_it_follows_a_number_wherever_it_is_kept(monkeypatch):
    class Settings:
        k = 2

        @property
        def doubled(self):
            return 2 * self.k

    class Slotted:
        __slots__ = ("k",)

    k, cfg, module, slotted = 2, types.SimpleNamespace(k=2), types.ModuleType("settings"), Slotted()
    nest, instance = {"a": [2]}, Settings()

    def helper(x):
        return x * SCALE

    functions = [
        lambda x: x * k,
        lambda x: x * cfg.k,
        lambda x: x * module.k,
        lambda x: x * slotted.k,
        lambda x: x * nest["a"][0],
        lambda x: x * Settings.k,
        lambda x: x * instance.doubled / 2,
        lambda x: x * getattr(cfg, "kk"[1:]),
        functools.partial(lambda settings, x: x * settings.k, cfg),
        lambda x: helper(x),
    ]
    functions, by_argument = list(map(tg.jit, functions)), tg.jit(lambda x, k: x * k)
    for k in (2, 3, 4.0, 5.0, 2):
        cfg.k = module.k = slotted.k = nest["a"][0] = Settings.k = k
        monkeypatch.setitem(globals(), "SCALE", k)
        for function in [*functions, functools.partial(by_argument, k=k)]:
            for _ in range(3):
                np.testing.assert_array_equal(function(X), X * k)
        assert all(function.compiled for function in [*functions, by_argument])


def test_it_follows_an_array_written_in_place():
    table = np.ones(3)
    function = tg.jit(lambda x: x * (table[::-1] + 1))
    warm(function, X)
    table[0] = 9
    np.testing.assert_array_equal(function(X), [2, -4, 30])


def test_a_float_that_changes_on_every_call_compiles_once(compiles):
    cfg = types.SimpleNamespace(k=0.0)
    function = tg.jit(lambda x, k: x * (k + cfg.k))
    for k in np.linspace(1, 2, 9).tolist():
        cfg.k = k / 2
        result = function(X.astype(np.float32), k)
        np.testing.assert_array_equal(result, X.astype(np.float32) * (k + k / 2), strict=True)
    assert function.compiled and len(compiles) == 1


def test_a_float_that_steers_python_selects_the_code():
    function = tg.jit(lambda x, k: x * math.exp(k) if isinstance(k, float) and k > 0 else x)
    for k in (1.0, -1.0, 2.0, 1.0):
        np.testing.assert_allclose(warm(function, X, k), X * (math.exp(k) if k > 0 else 1))


def test_a_new_learning_rate_needs_no_new_compile(compiles):
    w, optimizer, step = descent(optim.SGD, lr=0.1)
    for lr in (0.1, 0.1, 0.1, 0.25, 0):
        optimizer.param_groups[0]["lr"] = lr
        step()
    assert w.item() == pytest.approx(0.256) and step.compiled and len(compiles) == 1


def test_four_adam_steps():
    w, _, step = descent(optim.Adam, lr=0.1)
    for _ in range(4):
        step()
    assert w.item() == pytest.approx(0.60394, abs=1e-5) and step.compiled


def test_dropout_draws_the_same_masks_as_eager():
    layer, ones = nn.Dropout(0.5), np.ones(50)
    eager = [layer(ones).numpy() for _ in range(5)]
    function = tg.jit(layer)
    warm(function, ones)
    tg.manual_seed(0)
    np.testing.assert_array_equal([function(ones).numpy() for _ in range(5)], eager)
    assert function.compiled and len(np.unique(eager, axis=0)) == 5
    with tg.random.seeded(0):
        np.testing.assert_array_equal(function(ones).numpy(), eager[0])


def test_changes_to_the_model_take_effect():
    changes = [
        lambda model, optimizer: model.eval(),
        lambda model, optimizer: model.train(),
        lambda model, optimizer: model[0].requires_grad_(False),
        lambda model, optimizer: model.load_state_dict({k: v / 2 for k, v in model.state_dict().items()}),
        lambda model, optimizer: model.requires_grad_(True),
        lambda model, optimizer: optimizer.load_state_dict(optimizer.state_dict()),
        lambda model, optimizer: model.__setitem__(2, nn.ReLU()),
        lambda model, optimizer: optimizer.param_groups[0].update(weight_decay=0.5),
    ]
    models = []
    for wrap in (lambda step: step, tg.jit):
        model, optimizer, step = trainer(lambda p: optim.SGD(p, lr=0.1, momentum=0.5), nn.Dropout(0.3))
        step = wrap(step)
        for change in [lambda *_: None, *changes]:
            change(model, optimizer)
            for _ in range(5):
                step(*BATCH)
            assert getattr(step, "compiled", True)
        models.append(model)
    assert_same_weights(*models)


def test_a_shorter_last_batch():
    (eager, _, plain), (model, _, step) = trainer(), trainer()
    step = tg.jit(step)
    for rows in [5, 5, 2] * 4:
        batch = [array[:rows] for array in BATCH]
        assert step(*batch).item() == pytest.approx(plain(*batch).item())
    assert step.compiled
    assert_same_weights(model, eager)


# State


class Momentum:
    """An optimiser as a user might write it, with a Python counter and state that is rebound."""

    def __init__(self, parameters, as_arrays):
        self.parameters, self.t, self.as_arrays = parameters, 0, as_arrays
        self.velocity = [0] * len(parameters)

    def zero_grad(self):
        for p in self.parameters:
            p.grad = None

    def step(self):
        self.t += 1
        for i, p in enumerate(self.parameters):
            self.velocity[i] = 0.9 * self.velocity[i] + (p.grad.numpy() if self.as_arrays else p.grad)
            p.data -= 0.05 * self.velocity[i] / (1 - 0.9**self.t)


@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_users_optimiser_compiles(as_arrays):
    (eager, _, plain), (model, optimizer, step) = (trainer(lambda p: Momentum(p, as_arrays)) for _ in "ab")
    step = tg.jit(step)
    for _ in range(8):
        step(*BATCH), plain(*BATCH)
    assert step.compiled and optimizer.t == 8 and type(optimizer.t) is int
    assert type(optimizer.velocity[0]) is (np.ndarray if as_arrays else Tensor)
    assert_same_weights(model, eager)

    (eager, first, _), (model, second, _) = (trainer(lambda p: Momentum(p, as_arrays)) for _ in "ab")
    for network, chosen, how in ((eager, first, False), (model, second, "always")):
        settings = {"epochs": 4, "batch_size": 2, "shuffle": False, "compile": how}
        history = tg.fit(network, *BATCH, loss=nn.CrossEntropyLoss(), optimizer=chosen, **settings)
    assert history.compiled and second.t == 12
    assert_same_weights(model, eager)


def test_what_a_user_holds_keeps_its_values():
    model, _, step = trainer()
    step, weight = tg.jit(step), model[0].weight
    warm(step, *BATCH)
    holds = [weight.numpy, weight.detach, lambda: weight.grad, lambda: weight.grad.numpy()[1:].T]
    for hold in [*holds, lambda: model.state_dict()["0.weight"], lambda: step(*BATCH)]:
        held = hold()
        before = np.array(held)
        step(*BATCH), step(*BATCH)
        np.testing.assert_array_equal(held, before)
    square, before = (weight * weight).sum(), np.array(weight.numpy())
    step(*BATCH)
    weight.grad = None
    square.backward()
    np.testing.assert_array_equal(weight.grad, 2 * before)


def test_gradients_add_up_and_serve_an_optimiser_outside():
    w = Tensor(X, requires_grad=True)
    optimizer = optim.SGD([w], lr=0.5)
    backward, update = tg.jit(lambda x: (w * x).sum().backward()), tg.jit(optimizer.step)
    for turn in range(1, 6):
        optimizer.zero_grad()
        for _ in range(3):
            backward(X)
        np.testing.assert_array_equal(w.grad, 3 * X)
        update()
        np.testing.assert_array_equal(w.numpy(), X - turn * 1.5 * X)
    assert backward.compiled and update.compiled


def test_a_tensor_argument_can_be_changed():
    @tg.jit
    def advance(total, w, x):
        total += x
        (w * x).sum().backward()

    total, w = Tensor(np.zeros(3)), Tensor(X, requires_grad=True)
    for _ in range(5):
        advance(total, w, Tensor(X))
    assert advance.compiled
    np.testing.assert_array_equal([total.numpy(), w.grad.numpy()], [5 * X, 5 * X])


def test_a_view_outside_follows_its_base():
    base = Tensor(np.zeros((2, 3)))
    row = base[0]

    @tg.jit
    def bump():
        row[1:] += 1
        return row * 1

    for turn in range(1, 7):
        np.testing.assert_array_equal(bump(), [0, turn, turn])
    assert bump.compiled
    np.testing.assert_array_equal(base, [[0, 6, 6], [0, 0, 0]])


# Arguments and results


def test_arguments_as_users_hold_them():
    function, plain = tg.jit(lambda batch: batch["x"].sum(0) * batch["k"][0]), np.arange(6.0).reshape(3, 2)
    frozen = plain.copy()
    frozen.flags.writeable = False
    table = pd.DataFrame(plain, index=[7, 3, 5])
    for x in (
        plain,
        np.asfortranarray(plain),
        np.repeat(plain, 2, 0)[::2],
        frozen,
        table,
        plain.astype(">f8"),
    ):
        np.testing.assert_array_equal(warm(function, {"x": x, "k": (2,)}), [12, 18])


def test_results_keep_their_kinds_and_have_no_graph():
    w = Tensor(X, requires_grad=True)
    function = tg.jit(lambda x: {"t": w * x, "rest": (x + 1, x.sum(), x.max().item(), w, "text", None)})
    for _ in range(3):
        result = function(X)
        kinds = [type(item) for item in result["rest"]]
        assert kinds == [np.ndarray, np.float64, float, Tensor, str, type(None)] and result["rest"][2] == 3
        with pytest.raises(RuntimeError, match="inside it"):
            result["t"].sum().backward()
    assert function.compiled


def test_jit_inside_jit_and_inside_grad():
    inner = tg.jit(lambda x: (x * x).sum())
    warm(inner, X)
    np.testing.assert_array_equal(warm(tg.jit(lambda x: inner(x) + 1), X), 15)
    np.testing.assert_array_equal(tg.grad(inner)(X), 2 * X)


class Network(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(3, 1)
        self.fast = tg.jit(self.layer)

    @tg.jit
    def forward(self, x):
        return self.layer(x)


def test_methods_compile_and_survive_copying():
    network = Network()
    expected = warm(network.fast, X).numpy()
    for twin in (copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        twin.layer.bias = twin.layer.bias.numpy() + 1
        np.testing.assert_allclose([warm(twin.fast, X), twin(X), twin(X), twin(X)], [expected + 1] * 4, 1e-6)
    assert Network.forward.compiled


# What cannot be compiled

generator, log, numbers = np.random.default_rng(0), [], iter(range(99))
UNTRACEABLE = {
    "branches": lambda x: x * 2 if x.sum() > 0 else x * 10,
    "shape depends": lambda x: x[x > 0],
    "into a float": lambda x: math.exp(x[0]),
    "into an ndarray": lambda x: np.asarray(x),
    "index into a list or ndarray": lambda x: TABLE[x.argmax()],
    "others can see": lambda x: x.__iadd__(1),
    "random numbers from NumPy": lambda x: x * 2 if np.random.rand() < 2 else x,  # noqa: NPY002
    "random numbers from": lambda x: x + generator.normal(),
    "draws random": lambda x: x * (random.random() < 2),
    "something else on each call": lambda x: x + time.perf_counter(),
    "changes log on every call": lambda x: log.append(x.sum()),
    "may advance numbers": lambda x: x * (next(numbers) > 50),
    "returns a SimpleNamespace": lambda x: types.SimpleNamespace(x=x),
    "not float16": lambda x: x.astype(np.float16),
}


@pytest.mark.parametrize("problem", UNTRACEABLE)
def test_untraceable_code_is_refused_at_its_line(problem):
    function = UNTRACEABLE[problem]
    with pytest.raises(tg.TraceError, match=f"test_jit.py:{function.__code__.co_firstlineno}: .*{problem}"):
        warm(tg.jit(function), X)


def test_a_carried_int_never_wraps():
    state = types.SimpleNamespace(n=1)

    @tg.jit
    def grow():
        state.n = state.n * 1000 + 1

    for _ in range(6):
        grow()
    with pytest.raises(OverflowError, match="64 bits"):
        grow()
    assert grow.compiled and state.n == 1_001_001_001_001_001_001


def test_a_refused_call_changes_nothing():
    model, optimizer, step = trainer()
    before = copy.deepcopy(model)
    with pytest.raises(tg.TraceError, match="branches"):
        tg.jit(lambda: 1 if step(*BATCH) > 0 else 0)()
    assert_same_weights(model, before)
    assert not optimizer.state and model[0].weight.grad is None


def test_bad_labels_and_indices_raise_from_machine_code():
    model, _, step = trainer()
    step, pick = tg.jit(step), tg.jit(lambda x, i: x[i])
    warm(step, *BATCH), warm(pick, X, np.array([0, -3]))
    before = copy.deepcopy(model)
    for bad in (-1, 2):
        with pytest.raises(ValueError, match=f"label {bad} "):
            step(BATCH[0], np.array([0, 1, bad, 0, 1]))
    assert_same_weights(model, before)
    for bad in (3, -4, 2**62):
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
            pick(X, np.array([0, bad]))
    assert step.compiled and pick.compiled


def test_a_shape_that_changes_behind_a_numpy_call_is_an_error():
    repeated = dispatched(np.repeat.__wrapped__)
    function = tg.jit(lambda x, counts: repeated(x[:2], counts))
    warm(function, X, np.array([0, 1]))
    with pytest.raises(tg.TraceError, match="shape depends on values"):
        function(X, np.array([1, 1]))


# Threads and processes


def train_wide(seed):
    with tg.random.seeded(seed):
        model = nn.Sequential(nn.Linear(256, 192), nn.ReLU(), nn.Linear(192, 4))
        data = tg.random.uniform((128, 256)), np.arange(128) % 4
        settings = {"epochs": 20, "batch_size": 64, "compile": "always"}
        history = tg.fit(
            model, *data, loss=nn.CrossEntropyLoss(), optimizer=optim.Adam(model.parameters()), **settings
        )
    assert history.compiled
    return model[0].weight.numpy().tobytes()


def test_results_do_not_depend_on_threads():
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        alone = [train_wide(seed) for seed in range(4)]
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        assert [train_wide(0), *pool.map(train_wide, range(4))] == [alone[0], *alone]


def test_threads_can_share_one_function():
    function = tg.jit(lambda x: np.tanh(x @ x).sum())
    inputs = [np.full((40, 40), k / 999) for k in range(200)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(function, inputs)), [np.tanh(x @ x).sum() for x in inputs])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_training_goes_on_after_fork():
    expected = train_wide(0)
    child = os.fork()
    if not child:
        try:
            os._exit(0 if train_wide(0) == expected and warm(tg.jit(lambda x: x * 41), X)[0] == 41 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_during_another_threads_compile_can_compile():
    compiling = threading.Event()

    def hold():
        with variant._executables_lock:
            compiling.set()
            time.sleep(0.2)

    threading.Thread(target=hold).start()
    compiling.wait()
    child = os.fork()
    if not child:
        os._exit(variant._executables_lock.locked())
    assert os.waitpid(child, 0)[1] == 0
