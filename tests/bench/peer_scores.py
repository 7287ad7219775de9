"""The test AUC of LightGBM and of a converged logistic regression, for scores.py.

Each chooses its one setting on the last tenth of the training rows.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder, StandardScaler

CENSUS_NUMBERS = ["age", "wage_per_hour", "capital_gains", "capital_losses", "dividends"]
CENSUS_NUMBERS += ["employer_size", "weeks_worked"]
NUMBERS = {"census": CENSUS_NUMBERS, "criteo": [str(i) for i in range(1, 14)]}
LABELS = {"census": "high_income", "criteo": "0", "avazu": "click", "movielens": "liked"}
LEFT_OUT = ["never_married", "id", "hour", "timestamp", "title"]


def load(name: str, folder: Path) -> tuple[Any, Any, int]:
    """Returns the features and labels of the training rows and then the test rows, and how many
    training rows there are. Ids are one-hot, and numbers go through log1p."""
    layout: dict[str, Any] = {"sep": "\t", "header": None} if name == "criteo" else {}
    parts = [
        pd.read_csv(next(folder.glob(f"{part}.*")), dtype=str, keep_default_na=False, **layout)
        for part in ("train", "test")
    ]
    rows = pd.concat(parts).rename(columns=str).drop(columns=LEFT_OUT, errors="ignore")
    labels = rows.pop(LABELS[name]).astype(int).to_numpy()
    blocks = []
    if name in NUMBERS:
        numbers = rows[NUMBERS[name]].replace("", "0").astype(float).clip(lower=0)
        blocks.append(sparse.csr_matrix(StandardScaler().fit_transform(np.log1p(numbers))))
    if "genres" in rows:
        blocks.append(sparse.csr_matrix(rows.pop("genres").str.get_dummies("|").to_numpy(float)))
    blocks.append(OneHotEncoder().fit_transform(rows.drop(columns=NUMBERS.get(name, []))))
    return sparse.hstack(blocks).tocsr(), labels, len(parts[0])


def lightgbm_auc(name: str, folder: Path) -> float:
    x, y, end = load(name, folder)
    cut = end - end // 10
    model = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.05, "verbosity": -1, "num_threads": 1},
        lightgbm.Dataset(x[:cut], y[:cut]),
        num_boost_round=3000,
        valid_sets=[lightgbm.Dataset(x[cut:end], y[cut:end])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return float(roc_auc_score(y[end:], model.predict(x[end:])))


def logistic_auc(name: str, folder: Path) -> float:
    x, y, end = load(name, folder)
    cut = end - end // 10

    def auc(strength: float, fitted: int, last: int) -> float:
        model = LogisticRegression(C=strength, max_iter=1000).fit(x[:fitted], y[:fitted])
        return float(roc_auc_score(y[fitted:last], model.decision_function(x[fitted:last])))

    best = max([0.01, 0.03, 0.1, 0.3, 1, 3], key=lambda strength: auc(strength, cut, end))
    return auc(best, end, len(y))


TOOLS: dict[str, Callable[[str, Path], float]] = {
    "LightGBM": lightgbm_auc,
    "Logistic regression, converged": logistic_auc,
}
