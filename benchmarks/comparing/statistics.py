"""Friedman's test, Nemenyi's, Wilcoxon's with Holm's correction, and performance profiles."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import scikit_posthocs
from scipy import stats
from statsmodels.stats.multitest import multipletests

from benchmarks.markdown import markdown


@dataclass(frozen=True, eq=False)
class Comparison:
    losses: pd.DataFrame
    alpha: float = 0.05

    @cached_property
    def _ranked(self) -> pd.DataFrame:
        return self.losses.fillna(np.inf).rank(axis=1)

    @cached_property
    def ranks(self) -> pd.Series:
        return self._ranked.mean().sort_values(kind="stable")

    @cached_property
    def friedman(self) -> dict[str, float]:
        """The statistic and p-value of Friedman's test, corrected for ties.

        With two methods this is the sign test, which is computed here because SciPy requires three.
        """
        columns = self._ranked.to_numpy().T
        if not np.ptp(columns):
            return {"statistic": 0.0, "p": 1.0}
        if len(columns) > 2:
            statistic = stats.friedmanchisquare(*columns).statistic
        else:
            signs = np.sign(columns[0] - columns[1])
            statistic = signs.sum() ** 2 / np.abs(signs).sum()
        return {"statistic": float(statistic), "p": float(stats.chi2.sf(statistic, len(columns) - 1))}

    @cached_property
    def critical_difference(self) -> float:
        datasets, methods = self.losses.shape
        reach = stats.studentized_range.ppf(1 - self.alpha, methods, np.inf) / np.sqrt(2)
        return float(reach * np.sqrt(methods * (methods + 1) / (6 * datasets)))

    @cached_property
    def nemenyi(self) -> pd.DataFrame:
        p_values = scikit_posthocs.posthoc_nemenyi_friedman(self._ranked.to_numpy())
        return pd.DataFrame(p_values.to_numpy(), self.losses.columns, self.losses.columns)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row for each pair of methods, with its wins, losses, and Nemenyi, Wilcoxon and Holm p-values.

        The method with the better mean rank comes first. As in Demšar (2006), the ranks of ties are split
        between the signs.
        """
        finite = self.losses.to_numpy()[np.isfinite(self.losses.to_numpy())]
        losses = self.losses.fillna(np.inf).clip(upper=3 * np.abs(finite).max(initial=0) + 1)
        rows = []
        for first, second in combinations(self.ranks.index, 2):
            # Rounded, so that differences which are equal on paper tie.
            differences = np.array(
                [float(f"{difference:.10g}") for difference in losses[first] - losses[second]]
            )
            test = stats.wilcoxon(differences, zero_method="zsplit") if differences.any() else None
            rows.append(
                {
                    "first": first,
                    "second": second,
                    "wins": int((differences < 0).sum()),
                    "losses": int((differences > 0).sum()),
                }
                | {"nemenyi_p": float(self.nemenyi.loc[first, second])}
                | {
                    "wilcoxon": float(test.statistic) if test else 0.0,
                    "wilcoxon_p": float(test.pvalue) if test else 1.0,
                }
            )
        frame = pd.DataFrame(rows)
        return frame.assign(holm_p=multipletests(frame["wilcoxon_p"], method="holm")[1])

    @cached_property
    def ratios(self) -> pd.DataFrame | None:
        """Each loss divided by the lowest loss on its data set, or None if any loss is negative.

        A failure has an infinite ratio.
        """
        if (self.losses < 0).any(axis=None):
            return None
        best = self.losses.min(axis=1)
        return self.losses.div(best, axis=0).mask(self.losses.eq(best, axis=0), 1.0).fillna(np.inf)

    def as_json(self) -> dict[str, Any]:
        return {
            "datasets": len(self.losses),
            "ranks": self.ranks.to_dict(),
            "friedman": self.friedman,
            "critical_difference": self.critical_difference,
            "pairs": self.pairs.to_dict("records"),
        }

    def as_text(self) -> str:
        ranks = pd.DataFrame({"method": self.ranks.index, "mean rank": self.ranks.round(3).to_numpy()})
        if self.ratios is not None:
            ranks["best on"] = (self.ratios == 1).sum()[self.ranks.index].to_numpy()
        verdict = "differ" if self.friedman["p"] < self.alpha else "are not shown to differ"
        pairs = self.pairs.drop(columns="wilcoxon").rename(
            columns={"nemenyi_p": "Nemenyi p", "wilcoxon_p": "Wilcoxon p", "holm_p": "with Holm"}
        )
        return "\n".join(
            [
                f"{len(ranks)} methods on {len(self.losses)} data sets.\n",
                markdown(ranks),
                f"Friedman: statistic {self.friedman['statistic']:.3f}, p = {self.friedman['p']:.3g}, "
                f"so the methods {verdict} at {self.alpha:g}. "
                f"Nemenyi's critical difference is {self.critical_difference:.3f}.\n",
                markdown(pairs, digits=3),
            ]
        )
