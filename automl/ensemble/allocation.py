"""How many models each member of the ensemble gets.

A member predicts the mean of its models, which differ by their rows or their seed. The mean of n such models
adds `variance / n` to the ensemble's loss, so each further model helps less than the last. Models are handed
out greedily, by their gain for their cost. The same rule plans the refits and thins the final model.
"""

import math
from collections.abc import Mapping, Sequence

from evolution.trial import Trial


def gain_of_one_more(variance: float, count: int) -> float:
    """Return how much the loss falls when a member that has `count` models gets one more."""
    return variance / (count * (count + 1))


def model_counts(
    variances: Mapping[Trial, float],
    costs: Mapping[Trial, Sequence[float]],
    price: float,
    limit: float = math.inf,
) -> dict[Trial, int]:
    """Return how many of its models each member gets, which is at least one.

    `variances` is what each member adds to the loss if it has a single model. `costs` has the cost of each
    model on offer, in the order in which they would be taken. A further model is taken if it gains at least
    `price` times its cost, and if all that are taken cost no more than `limit` together.
    """
    counts = dict.fromkeys(variances, 1)
    spent = sum(costs[member][0] for member in counts)

    def gain_for_cost(member: Trial) -> float:
        return gain_of_one_more(variances[member], counts[member]) / max(costs[member][counts[member]], 1e-9)

    open_members = [member for member in counts if len(costs[member]) > 1]
    while open_members:
        member = max(open_members, key=gain_for_cost)
        cost = costs[member][counts[member]]
        is_taken = gain_for_cost(member) >= price and spent + cost <= limit
        if is_taken:
            counts[member] += 1
            spent += cost
        if not is_taken or counts[member] == len(costs[member]):
            open_members.remove(member)
    return counts
