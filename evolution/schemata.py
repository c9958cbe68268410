"""Schemata, as in genetic algorithms: templates with wildcards, whose fitness is that of the trials drawn from
them.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evolution.space import ANYTHING, Genome, Space, pick
from evolution.trial import Trial
from game.parameters import Mask
from game.registry import node_named
from game.template import WILDCARD, Template
from game.templates.wildcards import Filling, filled

FITNESSES = ("mean", "best")
LEAST_DRAWS = 3
"""The number of finished trials that a schema needs before its fitness is compared with that of others."""
_MOST_SCHEMATA = 12


def with_open_parameters(template: Template) -> Template:
    """Return the same structure, with a wildcard for each count and each searched parameter."""
    declared = node_named(template.name).writable
    opened = {
        name: WILDCARD
        for name, _ in template.parameters
        if declared[name].searched and not isinstance(declared[name], Mask)
    }
    return replace(
        template.with_parameters(**opened),
        children=tuple(map(with_open_parameters, template.children)),
        count=WILDCARD if isinstance(template.count, int) else template.count,
    )


def _common_pattern(templates: Sequence[Template]) -> Template:
    """Return a template with a wildcard for each value in which `templates` differ. All must have the same
    structure.
    """
    first = templates[0]
    differing = [name for name, value in first.parameters if any(each[name] != value for each in templates)]
    subtrees = zip(*(each.children for each in templates), strict=True)
    return replace(
        first.with_parameters(**dict.fromkeys(differing, WILDCARD)),
        children=tuple(map(_common_pattern, subtrees)),
        count=first.count if all(each.count == first.count for each in templates) else WILDCARD,
    )


@dataclass(eq=False)
class TemplateSchema:
    """A family of templates, written as a template with wildcards, and the trials that were drawn from it."""

    space: Space
    fixed: dict[int, Filling] = field(default_factory=dict)
    """The wildcards of the space's pattern that this schema fixes to one value, by their index."""
    draws: list[tuple[Trial, Genome]] = field(default_factory=list)
    asked: int = 0

    @property
    def open_holes(self) -> list[int]:
        return [position for position in range(len(self.space.holes)) if position not in self.fixed]

    @property
    def template(self) -> Template:
        wild: list[Filling] = [
            ANYTHING if hole.kind in ("subtree", "ensemble") else WILDCARD for hole in self.space.holes
        ]
        return filled(self.space.pattern, self.space.shape, self.narrowed(tuple(wild)))

    def narrowed(self, genome: Genome) -> Genome:
        return tuple(self.fixed.get(position, filling) for position, filling in enumerate(genome))

    def fitness(self, rule: str) -> float:
        """Return the mean or the lowest loss of the schema's trials, as `rule` says, or infinity if it has
        none.

        Losses are taken from the first stage of evaluation, where all trials are scored on the same rows.
        """
        losses = np.nan_to_num([trial.result.first_loss for trial, _ in self.draws], nan=np.inf, posinf=np.inf)
        return float(losses.mean() if rule == "mean" else losses.min()) if self.draws else np.inf


class Schemata:
    """A small population of template schemata. If the user gave a template with wildcards, that is the first
    schema.
    """

    def __init__(self, space: Space, rule: str, rng: np.random.Generator) -> None:
        self._space = space
        self._rng = rng
        self.rule = rule
        self.all = [] if space.pattern == ANYTHING else [TemplateSchema(space)]
        self._trials: list[Trial] = []

    def observe(self, trial: Trial) -> None:
        """Remember a trial from any proposer, if it has a loss for the first stage, on which schemata are
        compared.
        """
        if trial.result.stage_losses and not math.isnan(trial.result.stage_losses[0]):
            self._trials.append(trial)

    def record(self, trial: Trial, space: Space, genome: Genome) -> None:
        """Add the trial to every schema of `space` whose fixed values agree with the trial's genome."""
        for schema in self.all:
            if schema.space is space and schema.narrowed(genome) == genome:
                schema.draws.append((trial, genome))

    def _scored(self) -> list[TemplateSchema]:
        return [schema for schema in self.all if len(schema.draws) >= LEAST_DRAWS]

    def best(self) -> TemplateSchema | None:
        """Return the fittest schema that has enough trials. If no evolved one has, schemata are inferred from
        all trials.
        """
        return min(self._scored() or self._families(), key=lambda each: each.fitness(self.rule), default=None)

    def _families(self) -> list[TemplateSchema]:
        """Return a schema for each set of trials that differ only in searched parameters and counts.

        A search that starts from a portfolio evolves no schemata, and inferring them afterwards costs no
        trials.
        """
        by_structure: dict[Template, list[Trial]] = defaultdict(list)
        for trial in self._trials:
            by_structure[with_open_parameters(trial.template)].append(trial)
        families = []
        for trials in by_structure.values():
            if len(trials) >= LEAST_DRAWS:
                space = replace(self._space, pattern=_common_pattern([each.template for each in trials]))
                families.append(
                    TemplateSchema(
                        space, draws=[(each, space.genome_of(each.template) or ()) for each in trials]
                    )
                )
        return families

    def next_schema(self, parent: Template | None) -> TemplateSchema | None:
        """Return the schema to draw the next trial from, or None if there is none.

        A schema with too few draws comes first. Otherwise a new one is made, by fixing a wildcard of a good
        schema or by putting wildcards into `parent`.
        """
        rng = self._rng
        schema = next((each for each in self.all if each.asked < LEAST_DRAWS + 1), None)
        if schema is None:
            scored = self._scored()
            rivals = [pick(scored, rng) for _ in range(3)] if scored else []
            good = min(rivals, key=lambda each: each.fitness(self.rule), default=None)
            if good and len(good.open_holes) > 1 and (parent is None or rng.random() < 0.5):
                schema = self._admitted(self._narrowing(good))
            elif parent:
                schema = self._admitted(TemplateSchema(replace(self._space, pattern=self._generalised(parent))))
        if schema:
            schema.asked += 1
        return schema

    def _admitted(self, schema: TemplateSchema) -> TemplateSchema | None:
        """Add the schema, evicting the worst if the population is full, and return it or the equal one already
        there.

        Return None if the schema has no wildcard left, or is nothing but a wildcard.
        """
        if not schema.open_holes or schema.template == ANYTHING:
            return None
        if twin := next((each for each in self.all if each.template == schema.template), None):
            return twin
        if len(self.all) >= _MOST_SCHEMATA:
            self.all.remove(max(self.all, key=lambda each: each.fitness(self.rule)))
        self.all.append(schema)
        return schema

    def _narrowing(self, schema: TemplateSchema) -> TemplateSchema:
        """Return a copy of the schema in which one random wildcard is fixed to its value in the schema's best
        trial.
        """
        _, best = min(schema.draws, key=lambda draw: draw[0].result.first_loss)
        hole = pick(schema.open_holes, self._rng)
        narrow = TemplateSchema(schema.space, schema.fixed | {hole: best[hole]})
        narrow.draws = [draw for draw in schema.draws if narrow.narrowed(draw[1]) == draw[1]]
        return narrow

    def _generalised(self, template: Template) -> Template:
        """Return the template with up to three parameters, counts or leaves turned into wildcards."""
        rng = self._rng
        for _ in range(3):
            position, part = pick(list(enumerate(template.walk())), rng)
            if part.name == WILDCARD:
                continue
            searched = {each.name for each in node_named(part.name).parameters if each.searched}
            names = [name for name, _ in part.parameters if name in searched]
            if position and not part.children and rng.random() < 0.15:
                part = ANYTHING
            elif isinstance(part.count, int) and rng.random() < 0.5:
                part = replace(part, count=WILDCARD)
            elif names:
                part = part.with_parameters(**{pick(names, rng): WILDCARD})
            template = template.with_subtree(position, part)
        return template
