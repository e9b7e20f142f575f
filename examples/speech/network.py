"""NETtalk's network: it looks at seven letters, and gives the sound of the middle one."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

#: The original has three symbols for punctuation. Words from a dictionary use only the blank.
SYMBOLS = "abcdefghijklmnopqrstuvwxyz ,."
SILENT = "-"


@dataclass
class Dictionary:
    #: For each word, the sound of each letter.
    sounds: dict[str, list[str]]
    #: For each sound, the outputs that stand for it.
    codes: dict[str, np.ndarray]
    #: For each word, more outputs for each letter, which are learnt but not scored.
    stress: dict[str, np.ndarray] | None = None

    def targets(self, words):
        targets = np.array([self.codes[sound] for word in words for sound in self.sounds[word]])
        if self.stress is None:
            return targets
        return np.hstack([targets, np.concatenate([self.stress[word] for word in words])])


def windows(words):
    """A row for each letter: the numbers of the seven symbols around it, with blanks beyond its word."""
    numbers = np.array([SYMBOLS.index(symbol) for symbol in "   ".join(["", *words, ""])], np.uint8)
    rows = np.lib.stride_tricks.sliding_window_view(numbers, 7)
    return rows[rows[:, 3] != SYMBOLS.index(" ")]


class OneUnitEach(nn.Module):
    """From 7 symbols to 7 × 29 inputs, of which one in each group is on."""

    def forward(self, window):
        return (window[:, :, None] == np.arange(len(SYMBOLS))).reshape(len(window), -1)


class NETtalk:
    def __init__(self, dictionary, hidden=120):
        self.dictionary = dictionary
        outputs = dictionary.targets([next(iter(dictionary.sounds))]).shape[1]
        self.model = nn.Sequential(
            OneUnitEach(),
            nn.Linear(7 * len(SYMBOLS), hidden),
            nn.Sigmoid(),
            nn.Linear(hidden, outputs),
            nn.Sigmoid(),
        )
        for weights in self.model.parameters():
            nn.init.uniform_(weights, -0.3, 0.3)

    def learn(self, words, passes, lr=1.0):
        """Backpropagation, one letter at a time."""
        X, t = windows(words), self.dictionary.targets(words)
        optimizer = optim.SGD(self.model.parameters(), lr)
        tg.fit(self.model, X, t, loss=nn.SquaredError(), optimizer=optimizer, epochs=passes, batch_size=1)

    def likeness(self, words):
        """For each letter, the cosine of the angle between the outputs and each sound's code."""
        codes = np.array(list(self.dictionary.codes.values()), np.float32)
        outputs = self.model.predict(windows(words))[:, : codes.shape[1]]
        outputs, codes = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (outputs, codes))
        return outputs @ codes.T

    def guess(self, words):
        """For each letter, the sound at the smallest angle."""
        return np.array(list(self.dictionary.codes))[self.likeness(words).argmax(axis=1)]

    def score(self, words):
        """The share of letters that get the right sound."""
        return np.mean(self.guess(words) == [s for word in words for s in self.dictionary.sounds[word]])

    def transcribe(self, text):
        """`text` with each word replaced by its sounds. Digits, marks and other alphabets stay as typed."""

        def pronounce(match):
            letters = "".join(words_of(match[0]))
            if not letters:
                return match[0]
            return f"/{' '.join(sound for sound in self.guess([letters]) if sound != SILENT)}/"

        return re.sub(r"[^\W\d_]+(?:['’][^\W\d_]+)*", pronounce, unicodedata.normalize("NFC", text))


def words_of(text):
    """The words in lower case, without accents and apostrophes."""
    return re.findall(
        "[a-z]+", re.sub("[\u0300-\u036f'’]", "", unicodedata.normalize("NFKD", text).casefold())
    )
