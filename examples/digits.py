"""Train a network on handwritten digits as machine code, and draw its computation graph."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

images, labels = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(images / 16, labels, stratify=labels, random_state=0)

tg.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
error, optimizer = nn.CrossEntropyLoss(), optim.Adam(model.parameters(), lr=0.005)
history = tg.fit(model, X, y, loss=error, optimizer=optimizer, epochs=100, batch_size=32)

accuracy = (model.predict(X_test).argmax(axis=1) == y_test).mean()
print(history)
print(f"accuracy on {len(y_test)} held-out images: {accuracy:.1%}")

loss = error(model(tg.Tensor(X_test[:1], dtype="float32", name="image")), y_test[:1])
loss.name = "loss"
loss.backward()
print("graph:", tg.draw(loss).save("output/digits.svg"))
