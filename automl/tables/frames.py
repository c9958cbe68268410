"""Converts any supported in-memory table to a pandas frame whose column names are strings."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from scipy import sparse

from automl.tables.names import check_names, check_width, found_as
from game.errors import InputError

MOST_SPARSE_CELLS = 250_000_000
_UNUSUAL = (pd.SparseDtype, pd.PeriodDtype, pd.ArrowDtype)
_NULLABLE = {
    pyarrow.from_numpy_dtype(dtype.numpy_dtype): dtype
    for name in ("boolean", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64")
    for dtype in [pd.api.types.pandas_dtype(name)]
}


def as_frame(table: Any) -> tuple[pd.DataFrame, bool]:
    """Return the table as a pandas frame, and whether its columns came with names.

    The columns of an array are named x0, x1 and so on.
    """
    if len(getattr(table, "shape", ())) == 2:
        check_width(table.shape[1], "X")
    table = [table] if _is_one_row(table) else _in_pandas(table)
    if sparse.issparse(table):
        table = _dense(table)
    if _has_named_parts(table):
        try:
            table = pd.DataFrame(table)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"X is not a table ({error}); give every column a value per row.") from error
    if isinstance(table, pd.DataFrame):
        given = table.columns.tolist()
        names = list(map(str, given))
        check_names(names, "X")
        return with_usual_dtypes(table if names == given else table.set_axis(names, axis=1)), True
    array = np.array(table, dtype=object) if isinstance(table, list | tuple) else np.asarray(table)
    if np.ma.isMaskedArray(table):
        array = np.where(np.ma.getmaskarray(table), np.array(None), array)
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D table, got {array.ndim}D instead. Reshape your data to a row per example."
        )
    check_width(array.shape[1], "X")
    frame = pd.DataFrame(array, columns=[f"x{position}" for position in range(array.shape[1])])
    return frame.infer_objects() if array.dtype == object else frame, False


def with_index_columns(table: Any, wanted: Collection[str], time_column: object = None) -> Any:
    """Return a pandas frame with its index as columns, if that has one of the `wanted` that the columns lack.

    An index of dates without a name stands for a missing `time_column`, unless some column holds dates too.
    """
    if not isinstance(table, pd.DataFrame):
        return table
    names = list(map(str, table.columns))
    missing = set(wanted) - found_as(wanted, names).keys()
    if not missing:
        return table
    index = table.index
    levels = [each for each in index.names if each is not None and str(each) not in names]
    if found_as(missing, map(str, levels)):
        return table.reset_index(levels)
    is_time = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and index.name is None
    has_dates = any(dtype.kind == "M" for dtype in table.dtypes)
    if is_time and time_column in missing and (time_column == "index" or not has_dates):
        return table.reset_index(names=time_column)
    return table


def _is_one_row(table: Any) -> bool:
    is_named = isinstance(table, Mapping) and not sparse.issparse(table)  # SciPy has a dict of cells.
    return is_named and bool(table) and all(map(pd.api.types.is_scalar, table.values()))


def cells_of_one_row(table: Any, names: Sequence[str], named: bool) -> Mapping[Any, Any] | None:
    """Return a single row's cells by column name, or None if the table is not a plain single row.

    A dict, a frame of one row and a numeric array of one row are accepted. `names` are the model's columns, and
    `named` says whether they had names in training.
    """
    if isinstance(table, pd.DataFrame) and len(table) == 1:
        cells = dict(zip(table.columns.tolist(), table.to_numpy(object)[0], strict=True))
        table = cells if len(cells) == table.shape[1] else None
    elif type(table) is np.ndarray and table.shape == (1, len(names)) and table.dtype.kind in "fi":
        return dict(zip(names, table[0].tolist(), strict=True))
    return table if isinstance(table, Mapping) and (named or table.keys() >= {*names}) else None


def with_usual_dtypes(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a shallow copy without sparse, period, half-precision and Arrow dtypes."""
    dtypes = frame.dtypes.tolist()
    frame = frame.copy(deep=False)
    for place in [place for place, dtype in enumerate(dtypes) if _is_unusual(dtype)]:
        frame.isetitem(place, _usual(frame.iloc[:, place]))
    return frame


def from_arrow(table: pyarrow.Table) -> pd.DataFrame:
    """Convert an Arrow table to pandas.

    Integer and boolean columns with missing values get nullable dtypes, since floats would round long integers.
    """
    nullable = [place for place, column in enumerate(table.columns) if _needs_nullable_dtype(column)]
    options = {"ignore_metadata": True, "date_as_object": False, "use_threads": False}
    options["integer_object_nulls"] = True  # Those inside lists and structs.
    if not nullable:
        return table.to_pandas(**options)
    others = np.delete(np.arange(table.num_columns), nullable).tolist()
    parts = [table.select(others).to_pandas(**options)] if others else []
    parts.append(table.select(nullable).to_pandas(**options, types_mapper=_NULLABLE.get))
    return pd.concat(parts, axis=1).iloc[:, np.argsort(others + nullable)]


def _needs_nullable_dtype(column: pyarrow.ChunkedArray) -> bool:
    whole = pyarrow.types.is_integer(column.type) or pyarrow.types.is_boolean(column.type)
    return whole and column.null_count > 0


def _column_from_arrow(column: pyarrow.Array | pyarrow.ChunkedArray, name: Any) -> pd.Series:
    return from_arrow(pyarrow.table([column], [""])).iloc[:, 0].rename(name)


def _in_pandas(data: Any) -> Any:
    """Convert an Arrow or Polars table or column to pandas, and return anything else unchanged."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    name = getattr(data, "name", None) if hasattr(data, "to_arrow") else None
    if hasattr(data, "to_pandas") and hasattr(data, "to_arrow"):
        data = data.to_arrow()
    if isinstance(data, pyarrow.Array | pyarrow.ChunkedArray):
        return _column_from_arrow(data, name or None)
    if isinstance(data, pyarrow.Table | pyarrow.RecordBatch):
        index = (data.schema.pandas_metadata or {}).get("index_columns", [])
        columns = [place for place, each in enumerate(data.schema.names) if each not in index]
        return from_arrow(pyarrow.table(data.select(columns)))
    return data.to_pandas() if hasattr(data, "to_pandas") else data


def _has_named_parts(table: Any) -> bool:
    """Return whether the table is a dict of columns, a list of dicts, or an array of records."""
    if isinstance(table, np.ndarray):
        return table.dtype.names is not None
    return isinstance(table, Mapping) or (
        isinstance(table, list | tuple) and bool(table) and isinstance(table[0], Mapping)
    )


def _dense(table: Any) -> np.ndarray:
    cells = np.prod(table.shape, dtype=float)
    if cells > MOST_SPARSE_CELLS:
        found = f"{cells:,.0f} cells with its zeros, and the limit is {MOST_SPARSE_CELLS:,}"
        raise InputError(f"The sparse matrix has {found}; keep fewer rows or columns.")
    return table.toarray()


def _is_unusual(dtype: Any) -> bool:
    return isinstance(dtype, _UNUSUAL) or dtype.type is np.float16


def _usual(column: pd.Series) -> pd.Series:
    """Convert a sparse, period, Arrow or half-precision column to an ordinary pandas dtype."""
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(dtype, pd.ArrowDtype):
        return _column_from_arrow(column.array.__arrow_array__(), column.name).set_axis(column.index)
    return column.astype(float)


def require_single_values(answers: pd.Series) -> None:
    """Raise an error if a cell of the target is a container, such as a dict or a list."""
    if answers.dtype != object or not pd.api.types.infer_dtype(answers).startswith(("mixed", "unknown")):
        return
    for row, cell in zip(answers.index, answers, strict=True):
        if isinstance(cell, Mapping | list | tuple | set | frozenset | np.ndarray | np.void):
            found = "dicts" if isinstance(cell, Mapping) else "lists or the like"
            raise InputError(
                f"The target {answers.name!r} holds {found}, as in row {row + 1}; "
                "give one label or number per row, and fit a model for each output."
            )


def as_series(column: Any, rows: int, what: str) -> pd.Series:
    """Return an argument such as y as a series of `rows` values, aligned by position and never by index.

    `what` names the argument in error messages.
    """
    column = _in_pandas(column)
    if isinstance(column, pd.DataFrame) and column.shape[1] == 1:
        column = column.iloc[:, 0]
    if isinstance(column, Mapping) or getattr(getattr(column, "dtype", None), "names", None):
        found = "a dict" if isinstance(column, Mapping) else "a structured array"
        raise InputError(f"The {what} is {found}; give one column, with one value per row.")
    if isinstance(column, list | tuple):
        # NumPy would turn a missing value among text into the text "nan".
        column = np.array(column, dtype=object)
    if not isinstance(column, pd.Series):
        array = np.asarray(column)
        if array.ndim == 0 or array.size != len(array):
            raise InputError(f"The {what} has the shape {array.shape}; give one value per row.")
        column = pd.Series(array.ravel())
    if len(column) != rows:
        raise InputError(f"The table has {rows:,} rows but the {what} has {len(column):,}; give one per row.")
    return (_usual(column) if _is_unusual(column.dtype) else column).reset_index(drop=True).infer_objects()
