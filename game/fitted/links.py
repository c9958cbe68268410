"""Link functions, which convert between raw scores (such as logits) and predictions."""

import numpy as np

from game.program.operations import guarded, is_exact


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Return class probabilities from a score per class, or from the second class's log odds."""
    if scores.shape[1] == 1:
        log_odds = guarded(scores, -60, 60)
        return np.hstack([1 / (1 + np.exp(log_odds)), 1 / (1 + np.exp(-log_odds))])
    if not is_exact(scores):  # The largest score cancels out, and without it `exp` cannot overflow.
        scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -60)
    shares = np.exp(scores)
    return shares / shares.sum(axis=1, keepdims=True)


def class_scores(shares: np.ndarray, floor: float = 1e-30) -> np.ndarray:
    """Return logits for class probabilities: the log odds for two classes, or else centred
    log probabilities.
    """
    logs = np.log(np.maximum(shares, floor))
    return logs[:, 1:] - logs[:, :1] if shares.shape[1] == 2 else logs - logs.mean(axis=1, keepdims=True)


def respond(scores: np.ndarray, link: str) -> np.ndarray:
    """Return the predictions for raw scores, by applying the inverse of the link `logit`, `log`
    or `identity`.
    """
    scores = scores.astype(float, copy=False)
    if link == "logit":
        return probabilities(scores)
    return np.exp(guarded(scores, -np.inf, 300)) if link == "log" else scores
