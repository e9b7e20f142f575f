"""A convolutional network learns to tell images apart.

    python examples/convolution.py           scikit-learn's handwritten digits
    python examples/convolution.py FOLDER    Zalando's Fashion-MNIST, from its four .gz IDX files

Debian's package dataset-fashion-mnist puts those files in /usr/share/datasets/fashion-mnist.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim


def read_idx(path):
    raw = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)  # the fourth byte counts the axes
    return np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape)


if len(sys.argv) > 1:
    folder, epochs, brightest = Path(sys.argv[1]), 4, 255
    X, X_test = (read_idx(folder / f"{part}-images-idx3-ubyte.gz") for part in ("train", "t10k"))
    y, y_test = (read_idx(folder / f"{part}-labels-idx1-ubyte.gz") for part in ("train", "t10k"))
else:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    digits, epochs, brightest = load_digits(), 40, 16
    X, X_test, y, y_test = train_test_split(digits.images, digits.target, random_state=0)
X, X_test = (images[:, None] / np.float32(brightest) for images in (X, X_test))  # one channel, from 0 to 1

tg.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1),
    nn.MaxPool2d(2),
    nn.ReLU(),  # after pooling it gives the same result, on a quarter of the numbers
    nn.Conv2d(16, 32, 3, padding=1),
    nn.MaxPool2d(2),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(32 * (X.shape[-1] // 4) ** 2, 128),
    nn.ReLU(),
    nn.Dropout(0.2),
    nn.Linear(128, 10),
)
print(model)

optimizer = optim.AdamW(model.parameters(), lr=3e-3)
schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=epochs)
history = tg.fit(
    model,
    X,
    y,
    loss=nn.CrossEntropyLoss(),
    optimizer=optimizer,
    epochs=epochs,
    batch_size=32,
    callbacks=[schedule],
)

accuracy = np.mean(model.predict(X_test, batch_size=256).argmax(axis=1) == y_test)
print(f"{accuracy:.1%} right on {len(X_test):,} test images (compiled: {history.compiled})")
