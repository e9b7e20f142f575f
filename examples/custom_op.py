"""A new op in five lines. It has derivatives of every order, and it compiles."""

import numpy as np

import tinygrad_nn as tg

snake = tg.op(  # x + sin²(ax) / a, an activation for periodic data, with a frequency that can be learned
    lambda x, a: x + np.sin(a * x) ** 2 / a,
    lambda grad, output, x, a: grad * (1 + np.sin(2 * a * x)),
    lambda grad, output, x, a: grad * (x * np.sin(2 * a * x) - (output - x)) / a,
)

x, a = np.linspace(-2, 2, 5), 1.5
print("first and second derivatives agree with finite differences:", tg.gradcheck(snake, x, a, order=2))

slopes = tg.grad(lambda x, a: snake(x, a).sum())
compiled = tg.jit(slopes)
for _ in range(3):  # the first two calls are traced
    result = compiled(x, a)
print("ran as machine code:", compiled.compiled)
print("eager   ", slopes(x, a))
print("compiled", result)
