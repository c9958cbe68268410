"""Forward selection of a weighted sum of columns, which gives a sensible formula in a few milliseconds."""

import numpy as np

from evolution.formulas.algebra import affine, total
from evolution.formulas.fitting import Fit, fitted
from evolution.formulas.library import Library
from evolution.formulas.nodes import NUMBER, SCORES, Node
from evolution.formulas.sample import Sample
from evolution.formulas.soundness import is_sound
from evolution.formulas.tape import TreeTape

_MOST_TERMS = 12
_MOST_REJECTIONS = 6
"""The selection ends when so many terms have proved useless, too large, or against a constraint."""


def forward_selected(sample: Sample, library: Library, max_size: int) -> list[Fit]:
    """Return the constant, and the formula after each term that is added to it.

    Each step tries the term that is most correlated with the residuals, and fits all weights again. This is
    orthogonal matching pursuit (Pati, Rezaiifar and Krishnaprasad, 1993).
    """
    tape = TreeTape(sample.constant, sample)
    front = [fitted(tape) or Fit(sample.constant, tape.deviance, float(sample.misfit(tape.deviance)))]
    is_untried = np.ones((len(sample.constant.children), len(library.builders)), dtype=bool)
    is_untried[[each.op == NUMBER for each in sample.constant.children]] = False  # One class's score stays 0.
    rejections = 0
    while is_untried.any() and len(front) <= _MOST_TERMS and rejections < _MOST_REJECTIONS:
        scales, residuals = sample.working(sample.scores(front[-1].formula))
        pulls = (scales * residuals) @ library.standardised.T
        slopes = pulls / (np.square(scales) @ library.squares.T)
        gains = np.where(is_untried, slopes * pulls, -np.inf)
        score, term = divmod(int(gains.argmax()), gains.shape[1])
        is_untried[score, term] = False

        slope = float(slopes[score, term])
        added = affine(library.builders[term](), slope / library.spreads[term], -slope * library.offsets[term])
        scores = list(front[-1].formula.children)
        scores[score] = total([scores[score], added])
        formula = Node(SCORES, scores)
        fit = fitted(TreeTape(formula, sample)) if formula.size <= max_size else None
        if fit and fit.merit < front[-1].merit and is_sound(fit.formula, sample):
            front.append(fit)
        else:
            rejections += 1
    return front
