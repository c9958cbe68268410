"""How each column of text is rewritten."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from automl.tables.cells import ISO_DATE, key_of
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.numbers import amount_in
from game.errors import InputError


@dataclass(frozen=True)
class Style:
    kind: str
    choice: str
    """The decimal mark, or the order of day and month; empty if nothing tells."""
    as_fraction: bool = False

    @property
    def habit(self) -> str:
        return self.choice if self.kind == "date" else "fraction" * self.as_fraction

    def plain(self, column: pd.Series) -> pd.Series:
        """What is no number or date stays as it is, for the schema to name."""
        cells = column.to_numpy(dtype=object, copy=True)
        is_text = np.array([isinstance(cell, str) for cell in cells], dtype=bool)
        places, values = pd.factorize(cells[is_text])
        rewrite = self._number if self.kind == "number" else self._date
        rewritten = [rewrite(key_of(value, whole=False), str(column.name)) for value in values]
        cells[is_text] = np.array(rewritten, dtype=object)[places]
        return pd.Series(cells, column.index, object, column.name)

    def _number(self, key: str, name: str) -> str:
        if not (amount := amount_in(key)):
            return key
        if not self.choice and "," in key and len(set(amount.readings.values())) > 1:
            either = " or ".join(amount.readings.values())
            raise InputError(
                f"The column {name!r} has {key!r}, which may be {either}; "
                "give --decimal . or --decimal , for the decimal mark."
            )
        return amount.plain(
            self.choice if self.choice in amount.readings else next(iter(amount.readings)), self.as_fraction
        )

    def _date(self, key: str, name: str) -> str:
        if ISO_DATE.fullmatch(key) or not (moments := moments_in(key)):
            return key
        if self.choice in moments:
            return moments[self.choice]
        if not self.choice and len(set(moments.values())) == 1:
            return next(iter(moments.values()))
        trouble = f"is no {self.choice} date" if self.choice else "may have the day or the month first"
        raise InputError(
            f"The column {name!r} has {key!r}, which {trouble}; "
            f"give --type {f'{name}=date-dmy'!r} or --type {f'{name}=date-mdy'!r}."
        )


@dataclass(frozen=True)
class Spelling:
    styles: Mapping[str, Style] = field(default_factory=dict)
    decimal: str = ""
    """The table's mark, if it shows one."""

    def plain(self, frame: pd.DataFrame) -> pd.DataFrame:
        plain = frame.copy(deep=False)
        for name, style in self.styles.items():
            plain[name] = style.plain(frame[name])
        return plain
