"""Uses of scikit-learn, each run on matrices and on arrays. SciPy reads its switch on import, so
this is a program: ``SCIPY_ARRAY_API=1 python -m tests.numpy.estimators ROWS COLUMNS [CASE...]``."""

import sys
import time
import warnings
from functools import partial

import numpy as np
import sklearn
from sklearn import metrics, preprocessing
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, RidgeCV
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline

import madlinq as ml


def transformed(model, X, y, kinds):
    return [model.fit_transform(X), model.transform(X[:7])]


def reduced(X, y, kinds, **options):
    model = PCA(3, random_state=0, **options)
    Z = model.fit_transform(X)
    return [Z, model.components_, model.explained_variance_ratio_, model.inverse_transform(Z[:7])]


def regressed(model, X, y, kinds):
    return [model.fit(X, y).coef_, model.predict(X), model.score(X, y)]


def classified(model, X, y, kinds, two=False):
    kinds = kinds % 2 if two else kinds
    return [model.fit(X, kinds).coef_, model.decision_function(X), model.score(X, kinds)]


def discriminated(X, y, kinds):
    model = LinearDiscriminantAnalysis().fit(X, kinds)
    return [model.coef_, abs(model.transform(X)), model.predict_proba(X), model.predict(X)]


def regression_metrics(X, y, kinds):
    names = "r2_score mean_squared_error mean_absolute_error explained_variance_score max_error"
    return [getattr(metrics, name)(y, X[:, 0]) for name in names.split()]


def classification_metrics(X, y, kinds):
    guess, chance = (y > 0).astype(int), 1 / (1 + np.exp(-y / 9))
    names = "accuracy_score f1_score precision_score recall_score confusion_matrix"
    scores = [getattr(metrics, name)(kinds % 2, guess) for name in names.split()]
    return [*scores, metrics.log_loss(kinds % 2, chance)]


def pairwise_metrics(X, y, kinds):
    names = "euclidean_distances cosine_similarity rbf_kernel"
    return [getattr(metrics.pairwise, name)(X, X[:5] + 1) for name in names.split()]


def pipeline(X, y, kinds):
    model = make_pipeline(preprocessing.StandardScaler(), Ridge(solver="svd"))
    return [cross_val_score(model, X, y, cv=2)]


CASES = {
    "pca_full": partial(reduced, svd_solver="full"),
    "pca_covariance": partial(reduced, svd_solver="covariance_eigh"),
    "pca_randomized": partial(reduced, svd_solver="randomized", power_iteration_normalizer="QR"),
    "ridge": partial(regressed, Ridge(solver="svd")),
    "ridge_cv": partial(regressed, RidgeCV()),
    "ridge_classifier": partial(classified, RidgeClassifier(solver="svd")),
    "logistic": partial(classified, LogisticRegression(C=0.01), two=True),
    "multinomial": partial(classified, LogisticRegression(C=0.01)),
    "discriminant": discriminated,
    "standard": partial(transformed, preprocessing.StandardScaler()),
    "min_max": partial(transformed, preprocessing.MinMaxScaler()),
    "max_abs": partial(transformed, preprocessing.MaxAbsScaler()),
    "normalizer": partial(transformed, preprocessing.Normalizer()),
    "binarizer": partial(transformed, preprocessing.Binarizer()),
    "split": lambda X, y, kinds: train_test_split(X, y, random_state=0, stratify=kinds),
    "regression_metrics": regression_metrics,
    "classification_metrics": classification_metrics,
    "pairwise_metrics": pairwise_metrics,
    "pipeline": pipeline,
}


def data(rows, columns):
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=rows)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(3, columns))[kinds] / columns**0.5
    X[:, :3] *= [4, 3, 2]
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows), kinds


def compare(name, arrays):
    """Gives the seconds that matrices took, and those that arrays did."""
    start = time.perf_counter()
    wanted = CASES[name](*arrays)
    middle = time.perf_counter()
    with sklearn.config_context(array_api_dispatch=True), warnings.catch_warnings():
        warnings.simplefilter("error", ml.GatherWarning)
        made = CASES[name](*map(ml.from_array, arrays))
        found = ml.compute(*made)
    end = time.perf_counter()
    for lazy, ours, theirs in zip(made, found, wanted, strict=True):
        assert isinstance(lazy, ml.Matrix) or np.size(lazy) < 5, f"{name} gives {type(lazy)}"
        np.testing.assert_allclose(ours, theirs, 1e-6, 1e-8, err_msg=name, strict=True)
    return end - middle, middle - start


if __name__ == "__main__":
    given = data(*map(int, sys.argv[1:3]))
    for case in sys.argv[3:] or CASES:
        print(case, *(f"{seconds:.2f}" for seconds in compare(case, given)), flush=True)
