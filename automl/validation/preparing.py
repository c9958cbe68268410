"""A table that is whole in memory, from the user's inputs to checked and encoded rows."""

from dataclasses import replace

import numpy as np

from automl.tables.examples import Examples, Prepared
from automl.tables.inputs import FitInputs
from automl.tables.names import name_or_position
from automl.tables.text_limit import readable_in
from automl.tables.timeline_inference import with_timeline
from automl.validation.group_levels import without_group_levels
from automl.validation.nested_series import has_series_in_groups, warn_of_groups_as_keys
from automl.validation.related_checks import checked_examples
from automl.validation.table_checks import checked_table


def checked_rows(
    given: FitInputs, text_seconds: float, finds_series: bool = False
) -> tuple[Examples, Prepared, np.ndarray | None]:
    """Return the rows as read, the rows as encoded, and each row's first copy if there are duplicates.

    Identifier columns are left out, and so are the levels that only one group has, unless they name a series.
    With `finds_series`, the rows as read get their timeline.
    """
    if not given.version.checks_and_scores:
        examples = given.whole()
        return examples, examples.prepared(given.target_for), None
    target_for = None if given.version.thins_numbers_as_classes else given.target_for
    examples = readable_in(text_seconds, given.whole(), target_for)
    if finds_series and given.may_have_series and given.version.reads_series:
        examples = with_timeline(examples, given)
    unchecked = examples.prepared(given.target_for)
    as_before = given.version.earlier_cells_and_checks
    names = [] if as_before else [name_or_position(each, unchecked.schema.names) for each in given.series or ()]
    are_nested = has_series_in_groups(examples, unchecked, are_named=bool(given.series))
    if are_nested and examples.timeline:
        names = list(examples.timeline.series)
    if given.joined:
        prepared, originals = checked_examples(examples, unchecked, given, names)
    else:
        prepared, originals = checked_table(examples, unchecked, given.like, as_before, given.will_be_split)
    if not as_before:
        prepared = without_group_levels(prepared, unchecked.data.groups, names)
    if are_nested:
        data = replace(prepared.data, groups=None)
        prepared = replace(prepared, data=data)
    warn_of_groups_as_keys(examples, prepared)
    return examples, prepared, originals
