"""The command `automl learn`, which builds a knowledge file for meta-learning from a folder of tables."""

import shlex
import sys
from collections import Counter
from itertools import count
from pathlib import Path

from automl.cli.running import check_output
from automl.cores import cores_for
from automl.fitting.checking import checked
from automl.knowledge.building import corpus_tables, learn
from automl.knowledge.file import knowledge_named, save_knowledge
from automl.settings import Settings
from game.errors import InputError
from metafeatures.experience import Experience
from metafeatures.panels import PanelExperience


def learn_folder(
    folder: Path,
    skipped: list[str],
    out: Path,
    base: str | None,
    trials: int,
    cache: Path | None,
    jobs: int,
    quiet: bool,
) -> None:
    if trials < 1:
        raise InputError(f"--trials cannot be {trials}; give a whole number of 1 or more.")
    cores = cores_for(checked(Settings(n_jobs=jobs)).n_jobs)
    tables = corpus_tables(folder, skipped)
    check_output(out, folder / "index.csv", *(table.path for table in tables))
    cache = cache or out.with_name(f"{out.name}.cache")
    done = count(1)

    def tell(table: Experience | PanelExperience) -> None:
        if isinstance(table, PanelExperience):
            facts = f"{table.traits.series:,} series"
        else:
            facts = f"{table.kind}, {table.metafeatures['rows']:,.0f} rows"
        if not quiet:
            print(f"{next(done)} of {len(tables)}: {table.name!r}, {facts}", file=sys.stderr, flush=True)

    knowledge = learn(tables, knowledge_named(base) if base else None, trials, cache, cores, tell)
    save_knowledge(knowledge, out)
    counts = Counter([each.kind for each in knowledge.tables] + ["of series"] * len(knowledge.panels))
    kinds = ", ".join(f"{number} {kind}" for kind, number in counts.items())
    print(f"Saved {out} ({out.stat().st_size / 1e6:.2g} MB), which knows these tables: {kinds}.")
    print(f"{cache} makes a rebuild quick, and can be deleted. Next:")
    print(f"  automl fit TRAIN --target COL --out MODEL --knowledge {shlex.quote(str(out))}")
