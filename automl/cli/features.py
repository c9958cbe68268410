"""The command `automl features`, which lists a model's engineered features or computes their values."""

import json
import sys
from pathlib import Path
from typing import Any

from automl.cli.related import reading_of
from automl.cli.running import check_output, files_of
from automl.model.features import feature_frame, features_of, note_on_aggregates, saving_text
from automl.model.file import load_model
from automl.model.model import Model
from automl.model.rows import plain_frames, source_name
from automl.printing import printable
from automl.tables.files.output import write_csv, write_table
from game.errors import InputError

_NONE = "The model has no features beyond its columns"


def feature_lines(model: Model, most: int | None = None) -> list[str]:
    """Return printable lines that list the model's engineered features by importance, under a heading.

    At most `most` features are listed. The result is empty if the model has no engineered features.
    """
    found = features_of(model)
    shown = f"the first {most} of {len(found)}, " if most and len(found) > most else ""
    rows = list(found[:most].itertuples())
    savings = [saving_text(row.loss_saved, row.standard_error) for row in rows]
    width = max(map(len, savings), default=0)
    heading = f"Features, {shown}by importance"
    if width:
        heading += ", with the held-out loss that each saves and its standard error"
        savings = [f"{each or 'not measured':>{max(width, 12)}}  " for each in savings]
    lines = [
        printable(f"  {row.importance:5.3f}  {saving}{row.expression}")
        for row, saving in zip(rows, savings, strict=True)
    ]
    if note := note_on_aggregates(model, found[:most]):
        lines.append(note)
    return [f"{heading}:", *lines] if lines else []


def show_features(path: Path, as_json: bool, trust: bool) -> None:
    model = load_model(path, trust)
    if as_json:
        found = features_of(model).astype(object)
        print(json.dumps({"features": found.where(found.notna(), None).to_dict("records")}))
    else:
        print(*feature_lines(model) or [f"{_NONE}."], sep="\n")


def write_features(
    path: Path, data: Path, related: Path | None, read: dict[str, Any], out: Path | None, raw: bool, trust: bool
) -> None:
    model = load_model(path, trust)
    if not len(features_of(model)):
        raise InputError(f"{_NONE}, so there are no values to write.")
    batches = plain_frames(model, data, reading_of(model, read, related, predicts=True))
    frames = (feature_frame(model, frame, source_name(data)) for frame in batches)
    if out is None or str(out) == "-":
        write_csv(frames, sys.stdout, raw)
    else:
        check_output(out, path, data, *files_of(related))
        write_table(frames, out, raw)
