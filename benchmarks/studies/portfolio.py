"""The learned portfolio against the hand-written one, in short searches that differ in nothing else."""

from dataclasses import replace

import pandas as pd

from automl.knowledge.file import save_knowledge
from benchmarks.left_out import fold_of, knowledge_without
from benchmarks.markdown import markdown
from benchmarks.study import Study, compared, frame_of
from metafeatures.pool import HAND_WRITTEN


def run(study: Study) -> str:
    budget, rows = study.seconds or (1.0 if study.quick else 5.0), []
    for role, tables in study.bench_and_corpus().items():
        for table in tables:
            for variant in ("learned", "hand-written"):
                fold = fold_of(table.family)
                if not (path := study.out.absolute() / f"{variant}-{fold}.knowledge").exists():
                    knowledge = knowledge_without(fold)
                    by_hand = replace(knowledge, portfolios=dict.fromkeys(knowledge.portfolios, HAND_WRITTEN))
                    save_knowledge(knowledge if variant == "learned" else by_hand, path)
                rows.append(
                    study.measured(table, "engine", budget, variant, knowledge=str(path)) | {"role": role}
                )
    losses = frame_of(rows).pivot(index=["role", "table"], columns="system", values="loss")
    verdicts = [
        {"tables": role} | compared(own["learned"], own["hand-written"]) for role, own in losses.groupby("role")
    ]
    title = f"# The learned portfolio against the hand-written one\n\nTest loss at {budget:g} s.\n"
    return "\n".join([title, markdown(losses.reset_index()), markdown(pd.DataFrame(verdicts))])
