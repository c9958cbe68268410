"""The time and memory of reading or predicting one file, in a process of its own."""

import json
import sys
import time
from pathlib import Path

import psutil

from automl.cli.predicting import OutputOptions, predict_file
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import target_for


def main(step: str, folder: Path) -> None:
    resident = psutil.Process().memory_info().rss
    start = time.perf_counter()
    if step.startswith("reading"):
        FitInputs(folder / "table.csv", target="y").whole().prepared(target_for(None))
    else:
        predict_file(
            folder / "model.automl",
            folder / "table.csv",
            None,
            {"read_options": None, "column_types": None},
            folder / "out.csv",
            [],
            OutputOptions(),
            False,
            False,
        )
    (folder / "result.json").write_text(
        json.dumps({"seconds": time.perf_counter() - start, "imports": resident})
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
