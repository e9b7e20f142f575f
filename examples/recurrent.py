"""An LSTM learns to remember: it reads 20 symbols, of which one is marked, and must then name that one."""

import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

SYMBOLS, LENGTH = 8, 20
rng = np.random.default_rng(0)


def sequences(count):
    """The marked symbol is in the first half, so at least ten others come between it and the question."""
    X = rng.integers(SYMBOLS, size=(count, LENGTH))
    marked = np.arange(count), rng.integers(LENGTH // 2, size=count)
    answers = X[marked]
    X[marked] += SYMBOLS  # like writing it as a capital letter
    return X, answers


class Reader(nn.Module):
    def __init__(self):
        self.embed = nn.Embedding(2 * SYMBOLS, 8)
        self.lstm = nn.LSTM(8, 32, batch_first=True)
        self.lstm.bias_hh_l0.data[32:64] = 2  # the forget gates start open, so that memories last
        self.answer = nn.Linear(32, SYMBOLS)

    def forward(self, symbols):
        _, (h, _) = self.lstm(self.embed(symbols))
        return self.answer(h.squeeze(0))  # only the state after the last symbol


tg.manual_seed(0)
model = Reader()
optimizer = optim.Adam(model.parameters(), lr=0.01)
history = tg.fit(
    model, *sequences(4096), loss=nn.CrossEntropyLoss(), optimizer=optimizer, epochs=10, batch_size=32
)

X, answers = sequences(1000)
guesses = model.predict(X).argmax(axis=1)
for row, guess in zip(X[:3], guesses):
    print("".join("abcdefghABCDEFGH"[symbol] for symbol in row), "->", "ABCDEFGH"[guess])
accuracy = np.mean(guesses == answers)
print(f"{accuracy:.1%} right, where chance is {1 / SYMBOLS:.1%} (compiled: {history.compiled})")
