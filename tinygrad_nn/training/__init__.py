"""Training: `fit` and what it reports."""
