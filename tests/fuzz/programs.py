"""Random NumPy programs: a few inputs, then steps that each read earlier values and may write into one."""

import warnings
from dataclasses import dataclass

import numpy as np

import tinygrad_nn as tg
from tinygrad_nn.autograd.ops.activations import log_softmax, logsumexp, relu, sigmoid, softplus

NAMES = {"np": np, "sigmoid": sigmoid, "relu": relu, "softplus": softplus}
NAMES |= {"log_softmax": log_softmax, "logsumexp": logsumexp}
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-3, 50.0]
_UNARY = [
    "-{}",
    "abs({})",
    "np.exp({})",
    "np.log({})",
    "np.tanh({})",
    "np.sqrt({})",
    "np.sin({})",
    "(1 * {}) ** 2",
]
_UNARY += ["{} ** 3", "np.log1p({})", "np.expm1({})", "np.floor({})", "np.sign({})", "np.clip({}, -1, 0.5)"]
_UNARY += ["{} * 3", "1.5 - {}", "2 / {}", "{} > 0", "np.cumsum({})", "np.sort({} + 0)", "np.isnan({})"]
# (0 is added before sorting because the order of 0 and −0 is not defined.)
_OF_FLOATS = ["sigmoid({})", "relu({})", "softplus({})", "log_softmax({}, axis=-1)", "logsumexp({}, axis=0)"]
_BINARY = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "np.maximum({}, {})", "np.minimum({}, {})", "{} < {}"]
_BINARY += ["abs({}) ** {}", "{} @ {}", "{} @ {}.T", "{}.T @ {}", "{} * {}.T", "{} // {}", "np.hypot({}, {})"]
_BINARY += ["np.stack([{}, {}], -1)", "np.concatenate([{}, {}])"]
_VIEWS = [
    "{}.T",
    "{}.reshape(-1)",
    "{}[..., None]",
    "np.flip(np.atleast_1d({}))",
    "np.swapaxes({}, 0, -1)",
    "np.diagonal({})",
]
_VIEWS += ["{}.copy()", "np.tile({}, 2)", "np.roll({}, 1, -1)", "np.pad({}, 1)", "np.squeeze({})"]
_REDUCTIONS = ["sum", "sum", "mean", "max", "min", "prod", "var", "argmax", "any"]
#: Steps whose results may be rounded differently by another, equally good, implementation.
_INEXACT = (
    "exp",
    "log",
    "tanh",
    "sin",
    "**",
    "@",
    "sum",
    "mean",
    "prod",
    "var",
    "sigmoid",
    "soft",
    "hypot",
)


@dataclass
class Program:
    inputs: list
    lines: list
    #: The names of the values that it returns.
    results: list

    def __repr__(self):
        with np.printoptions(precision=17, threshold=10**6):
            given = [f"v{k} = np.{x!r}.reshape({x.shape})" for k, x in enumerate(self.inputs)]
        return "\n".join([*given, *self.lines, f"return {', '.join(self.results)}"])

    def __call__(self, *inputs, disturb=None):
        """Run on copies of the inputs. `disturb` is applied to each inexact result."""
        values = NAMES | {f"v{k}": x.copy() for k, x in enumerate(inputs)}
        for line in self.lines:
            exec(line, values)
            name = line.partition(" ")[0]
            if disturb and any(word in line for word in _INEXACT) and values[name].dtype.kind == "f":
                values[name] = disturb(values[name])
        return [values[name] for name in self.results]


def _array(random, shape, special):
    rng = np.random.default_rng(random.randrange(2**32))
    dtype = random.choice(["f8"] * 6 + ["f4"] * 3 + ["i8", "i4", "u1", "?"])
    if dtype[0] != "f":
        return rng.integers(-3 * (dtype[0] == "i"), 4, shape).astype(dtype)
    x = rng.normal(size=shape)
    if special:
        x = np.where(rng.random(shape) < 0.3, rng.choice(SPECIAL, shape), x)
    return np.asarray(x, dtype)


def _index(random, shape):
    def part(n):
        rows = [random.randrange(-n, n) for _ in range(3)] if n else []
        slices = [":", "1:", ":-1", "::2", "::-1", "1::3", ":1"]
        return random.choice([*slices, *([str(rows[0]), f"np.array({rows})"] * 2 if n else [])])

    used = random.randint(0, len(shape))
    if random.random() < 0.3:
        return ", ".join(["...", *map(part, shape[len(shape) - used :])])
    return ", ".join([*map(part, shape[:used]), *["None"] * (random.random() < 0.15)]) or "..."


def _line(random, name, values):
    a, b, c = (random.choice([list(values)[-1], *values]) for _ in range(3))
    x, kind = values[a], random.randrange(10)
    if kind < 2:
        forms = _UNARY + _OF_FLOATS * (x.dtype.kind == "f")
        return f"{name} = {random.choice(forms).format(a)}"
    if x.size * values[b].size > 10**6 and x.shape != values[b].shape and x.ndim + values[b].ndim != 4:
        raise ValueError("the result might not fit in memory")
    if kind < 5:
        return f"{name} = {random.choice(_BINARY + ['np.outer({}, {})'] * (x.size < 200)).format(a, b)}"
    if kind == 5:
        axis = random.choice([None, *range(-x.ndim, x.ndim), (0, -1)])
        return f"{name} = np.{random.choice(_REDUCTIONS)}({a}, axis={axis}, keepdims={random.random() < 0.5})"
    if kind == 6:
        return f"{name} = {random.choice(_VIEWS).format(a)}"
    if kind == 7:
        return f"{name} = {a}[{_index(random, x.shape)}]"
    if kind == 8:
        forms = [
            f"np.where({a} > 0, {b}, {c})",
            f"np.where({a} < {b}, {a}, 0)",
            f"{a}.astype('f{random.choice('48')}')",
        ]
        return f"{name} = {random.choice(forms)}"
    if x.size == 1 or x.dtype.kind != "f":  # one element may come from a NumPy scalar, which has no views
        raise ValueError("only arrays of floats are written")
    source = random.choice([f"{b}.copy()", f"{b}.reshape(-1)[0]", "2"])
    return f"{a}[{_index(random, x.shape)}] {random.choice(['=', '+=', '*='])} {source}"


def generate(random):
    """A program that NumPy can run. Steps are drawn until NumPy accepts one."""
    lengths = [random.choice([1, 2, 3, 4, 5, 7, 9, 16, 17, 33] * 3 + [0]) for _ in range(2)]
    if random.random() < 0.1:  # large enough for full register tiles and packed panels
        lengths[0] = random.choice([50, 65, 100, 128])
    special = random.random() < 0.25
    shapes = [
        [random.choice([*lengths, *lengths, 1]) for _ in range(random.choice([0, 1, 2, 2, 2, 3]))]
        for _ in "abc"
    ]
    shapes = [shape if np.prod(shape) < 20_000 else shape[:2] for shape in shapes]
    inputs = [_array(random, tuple(shape), special) for shape in shapes[: random.randint(1, 3)]]
    values, lines = {f"v{k}": x.copy() for k, x in enumerate(inputs)}, []
    wanted = random.randint(1, 7)
    for _ in range(60):
        name = f"v{len(values)}"
        try:
            line, scope = _line(random, name, values), NAMES | values
            with warnings.catch_warnings(action="ignore"):
                exec(line, scope)
        except (ValueError, TypeError, IndexError, OverflowError):
            continue
        if name in scope and (scope[name].size > 20_000 or scope[name].dtype == np.float16):
            continue
        values |= {name: scope[name]} if name in scope else {}
        lines.append(line)
        if len(lines) == wanted:
            break
    names = list(values)
    return Program(inputs, lines, [name for name in names[:-1] if random.random() < 0.3] + names[-1:])


def with_gradients(program, disturb=None):
    """A function from arrays to the program's results on Tensors, then the gradients of their sum."""

    def function(*arrays):
        leaves = [tg.Tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
        results = program(*leaves, disturb=disturb)
        total = weighted_sum(results)
        if getattr(total, "requires_grad", False):
            total.backward()
        gradients = [np.zeros(x.shape, x.dtype) if x.grad is None else x.grad for x in leaves]
        return [x.numpy() if isinstance(x, tg.Tensor) else x for x in (*results, *gradients)]

    return function


def weighted_sum(results):
    return sum((x * np.cos(np.arange(x.size)).reshape(x.shape)).sum() for x in results)
