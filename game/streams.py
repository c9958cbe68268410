"""Training rows that are too many for memory, and are read a block at a time."""

from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

Block = TypeVar("Block", bound=Sized)


@dataclass(frozen=True, eq=False)
class RowStream(Generic[Block]):
    """Blocks of rows, each of which is a random sample of a table. A learner may pass over them many times."""

    read: Callable[[int], Block]
    """Returns the block with this number."""
    blocks: int
    most_rows: int
    """An upper estimate of the rows in all blocks. Their exact number is known only once they are read."""
    _sizes: dict[int, int] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Block]:
        for number in range(self.blocks):
            block = self.read(number)
            self._sizes[number] = len(block)
            if len(block):
                yield block

    @property
    def rows_read(self) -> int:
        """How many different rows have been read so far, from this stream or one that is mapped from it."""
        return sum(self._sizes.values())

    def mapped(self, change: Callable[[Block], Block]) -> "RowStream[Block]":
        """Return a stream whose blocks are changed as they are read."""
        return replace(self, read=lambda number: change(self.read(number)))
