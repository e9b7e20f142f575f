"""`MLPClassifier` and `MLPRegressor`, which take the place of scikit-learn's by a change of import."""

from tinygrad_nn.extras import require

require("sklearn", "sklearn")

from tinygrad_nn.sklearn.classifier import MLPClassifier  # noqa: E402
from tinygrad_nn.sklearn.regressor import MLPRegressor  # noqa: E402

__all__ = ["MLPClassifier", "MLPRegressor"]
