"""Linear one-against-all SVMs, solved on a kernel, as both papers use them."""

import numpy as np
from sklearn.svm import SVC

from kinesight_trainer.evaluation.metrics import headline
from kinesight_trainer.heads.classifier import Labels
from kinesight_trainer.heads.ridge import NEVER_HELD_OUT


def linear_kernel(rows: np.ndarray) -> np.ndarray:
    """Of the rows about their mean, with a mean diagonal of 1, so that one C suits all features."""
    centred = rows - rows.mean(axis=0, dtype=np.float32)
    kernel = centred @ centred.T
    return kernel / (kernel.diagonal().mean() + 1e-12)


def fit_svms(kernel: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Signed duals (clips, classes) and a bias (classes,): margins are `kernel @ duals + bias`."""
    duals = np.zeros(truth.shape, np.float32)
    bias = np.where(truth.all(axis=0), 1, -1).astype(np.float32)
    kernel = np.ascontiguousarray(kernel, np.float64)
    for column in np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0)):
        svm = SVC(kernel="precomputed").fit(kernel, truth[:, column])
        duals[svm.support_, column], bias[column] = svm.dual_coef_[0], svm.intercept_[0]
    return duals, bias


def fold_margins(kernel: np.ndarray, truth: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Of the clips that `held` marks, from SVMs that were fitted to the others."""
    duals, bias = fit_svms(kernel[np.ix_(~held, ~held)], truth[~held])
    return kernel[np.ix_(held, ~held)] @ duals + bias


def held_out_margins(kernel: np.ndarray, labels: Labels) -> np.ndarray:
    """Each clip's from the other folds. Rows that are never held out are zero."""
    margins = np.zeros(labels.truth.shape, np.float32)
    for fold in set(labels.folds.tolist()) - {NEVER_HELD_OUT}:
        margins[labels.folds == fold] = fold_margins(kernel, labels.truth, labels.folds == fold)
    return margins


def validation_score(rows: np.ndarray, labels: Labels) -> float:
    """How well SVMs on these features do on the validation clips, or 0 if there are none."""
    margins, validating = held_out_margins(linear_kernel(rows), labels), labels.validating
    return headline(labels.task, margins[validating], labels.truth[validating])
