"""Texts as sparse TF-IDF vectors of their words, pairs of words and character n-grams, all known by hash.

scikit-learn's vectorisers make a string of each term of each text. Arrays of hashes need none.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array, hstack

from game.anonymity import LEAST_SEEN
from game.fitted.base import form

# A word is what lies between separators, since `\w` would cut it at every vowel sign. Each punctuation mark,
# symbol and character of Chinese or Japanese is a word by itself.
LETTER = (
    r"[^\s!-/:-@\[-`{-~\xa1-\xbf\u060c\u061b\u061f\u06d4\u0964\u0965\u200b\u2010-\u2bff"
    r"\u3000-\u30ff\u3400-\u9fff\U0001f000-\U0001faff]"
)
_TOKEN = re.compile(rf"{LETTER}+(?:'{LETTER}+)?|\S")
HASH_BITS, ODD = 30, np.uint64(0x9E3779B97F4A7C15)
LONGEST_GRAM, GRAM_WEIGHT = 5, 0.7
_CHARACTERS_AT_ONCE, _MOST_KEPT_BLOCKS = 1_000_000, 50


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a hash of each pair of hashes. Stored models depend on it."""
    mixed = (first * ODD + second) * ODD
    return (mixed ^ (mixed >> np.uint64(32))) * ODD


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint64)


def _summed(letters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return a hash of each run of so many letters: a sum over letters and places, which ONNX can form."""
    starts = sizes.cumsum() - sizes
    places = (np.arange(len(letters)) - starts.repeat(sizes)).astype(np.uint64)
    sums = np.append(np.uint64(0), _joined(places, letters).cumsum())
    return sums[starts + sizes] - sums[starts]


def hashes_of(texts: Sequence[str]) -> np.ndarray:
    """Return a number for each text, whatever its letter case. Stored models depend on it."""
    folded = ([text.casefold() for text in block] for block in _blocks(texts))
    return np.concatenate(
        [_summed(_code_points("".join(own)), np.array([*map(len, own)], int)) for own in folded]
    )


def _blocks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    blocks = np.cumsum([len(text) + 1 for text in texts]) // _CHARACTERS_AT_ONCE
    for first, end in pairwise([0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(texts)]):
        yield texts[first:end]


def _counted(rows: list[np.ndarray], hashes: list[np.ndarray], size: int) -> csr_array:
    columns = (np.concatenate(hashes) >> np.uint64(64 - HASH_BITS)).astype(np.int32)
    return _count_matrix(np.concatenate(rows), columns, (size, 2**HASH_BITS))


def _count_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    # In SciPy 1.13.0, `csr_array` itself does not add up the entries of one cell.
    return coo_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape).tocsr()


def _numbered(lists: list[list[str]]) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the code of each string of each list, the lists' lengths, and the different strings."""
    codes, distinct = pd.factorize(np.array([*chain.from_iterable(lists)], dtype=object))
    return codes, np.array([*map(len, lists)], dtype=int), distinct.tolist()


def _spelled(words: list[str]) -> tuple[np.ndarray, csr_array]:
    """Return each word's hash, and its n-grams, for which it has a space on each side."""
    letters = _code_points("".join(f" {word} " for word in words))
    sizes = np.array([len(word) + 2 for word in words], dtype=int)
    owners = np.arange(len(words)).repeat(sizes)
    rows, hashes, grams = [], [], letters
    for last in range(1, LONGEST_GRAM):
        grams, is_inside = _joined(grams[:-1], letters[last:]), owners[:-last] == owners[last:]
        rows.append(owners[last:][is_inside])
        hashes.append(grams[is_inside])
    return _summed(letters, sizes), _counted(rows, hashes, len(words)).sign()


@dataclass(frozen=True, eq=False)
class Counts:
    terms: csr_array
    """How often each text has each word and pair, by hash."""
    words: csr_array
    """How often each text has each of the different words."""
    grams: csr_array
    """Which n-grams each of those words has, by hash. Those of a text would take many times the room."""
    lengths: np.ndarray

    @staticmethod
    def of(texts: Sequence[str]) -> "Counts":
        # Splitting at spaces is quick, and the pattern then reads each different piece once.
        pieces, sizes, distinct = _numbered([text.split() for text in texts])
        parts, counts, known = _numbered(
            [_TOKEN.findall(each.casefold().replace("\u2019", "'")) for each in distinct]
        )
        firsts, counts = (counts.cumsum() - counts)[pieces], counts[pieces]
        codes = parts[np.arange(counts.sum()) + (firsts - counts.cumsum() + counts).repeat(counts)]
        rows = np.arange(len(texts)).repeat(sizes).repeat(counts)
        words = _count_matrix(rows, codes, (len(texts), len(known)))
        hashes, grams = _spelled(known)
        own, is_pair = hashes[codes], rows[1:] == rows[:-1]
        terms = _counted([rows, rows[1:][is_pair]], [own, _joined(own[:-1], own[1:])[is_pair]], len(texts))
        return Counts(terms, words, grams, words @ np.array([word[0].isalnum() for word in known], np.float32))


_counted_blocks: ContextVar[dict[tuple[str, ...], Counts] | None] = ContextVar("counted_blocks", default=None)


@contextmanager
def counting_once() -> Iterator[None]:
    """Inside this, a column that is read for its topics is not split into words again for its scores."""
    token = _counted_blocks.set({})
    try:
        yield
    finally:
        _counted_blocks.reset(token)


def in_blocks(texts: Sequence[str]) -> Iterator[Counts]:
    """Yield the counts of a few texts at a time, so that their words never take much memory."""
    for block in map(tuple, _blocks(texts)):
        counted = _counted_blocks.get()
        if counted is None or (len(counted) >= _MOST_KEPT_BLOCKS and block not in counted):
            yield Counts.of(block)
        else:
            yield counted.get(block) or counted.setdefault(block, Counts.of(block))


@dataclass(frozen=True, eq=False)
class TfIdf:
    """The matrix with a row for each text, and a column for each term and then each n-gram, as its factors."""

    terms: csr_array
    words: csr_array
    grams: csr_array

    @staticmethod
    def of_terms(terms: csr_array) -> "TfIdf":
        return TfIdf(terms, *(csr_array((rows, 0), dtype=np.float32) for rows in (terms.shape[0], 0)))

    def take(self, rows: np.ndarray) -> "TfIdf":
        return TfIdf(self.terms[rows], self.words[rows], self.grams)

    def times(self, weights: np.ndarray) -> np.ndarray:
        width = self.terms.shape[1]
        return self.terms @ weights[:width] + self.words @ (self.grams @ weights[width:])

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([self.terms.T @ values, self.grams.T @ (self.words.T @ values)])

    def whole(self) -> csr_array:
        return csr_array(hstack([self.terms, self.words @ self.grams]))

    def occurrences(self) -> np.ndarray:
        """Return how many texts have each term, and in how many words of different texts each n-gram is."""
        in_words = (self.grams > 0).T @ _column_counts(self.words)
        return np.concatenate([_column_counts(self.terms), in_words])


def _column_counts(matrix: csr_array) -> np.ndarray:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


@form("vocabulary")
class Vocabulary:
    hashes: np.ndarray
    """They are in ascending order."""
    idf: np.ndarray

    @staticmethod
    def of(matrix: csr_array, repeats: np.ndarray, texts: int, most: int) -> "Vocabulary":
        """Return the commonest columns that occur twice or more. Each row counts as often as it `repeats`."""
        hashes, places = np.unique(matrix.indices, return_inverse=True)
        counts = np.bincount(places, repeats.repeat(np.diff(matrix.indptr)), len(hashes))
        kept = np.sort(np.argsort(-counts, kind="stable")[: min(most, int((counts >= LEAST_SEEN).sum()))])
        idf = 1 + np.log((1 + texts) / (1 + np.minimum(counts[kept], texts)))
        return Vocabulary(hashes[kept].astype(np.int32), idf.astype(np.float32))

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.hashes)

    def weighed(self, counts: csr_array, dtype: type) -> csr_array:
        """Return the known columns, with damped counts times their inverse document frequencies."""
        is_known = (places := self._index.get_indexer(pd.Index(counts.indices.astype(np.int32)))) >= 0
        places, starts = places[is_known], np.append(0, is_known.cumsum())[counts.indptr]
        values = (1 + np.log(counts.data[is_known], dtype=dtype)) * self.idf[places]
        return csr_array((values, places, starts), shape=(counts.shape[0], len(self.hashes)))


@form("vectoriser")
class Vectoriser:
    terms: Vocabulary
    grams: Vocabulary

    @staticmethod
    def of(counts: Counts, most: int) -> "Vectoriser":
        """Learn up to `most` terms and as many n-grams from different texts."""
        texts = len(counts.lengths)
        return Vectoriser(
            Vocabulary.of(counts.terms, np.ones(texts), texts, most),
            Vocabulary.of(counts.grams, _column_counts(counts.words), texts, most),
        )

    def matrix(self, counts: Counts, dtype: type = np.float32) -> TfIdf:
        """Return the texts with terms of length one, and n-grams as long as if their words shared none."""
        terms, grams = self.terms.weighed(counts.terms, dtype), self.grams.weighed(counts.grams, dtype)
        words = counts.words.copy()
        words.data = 1 + np.log(words.data, dtype=dtype)
        _divide_rows(terms, terms.power(2).sum(axis=1) ** 0.5)
        _divide_rows(words, (words.power(2) @ grams.power(2).sum(axis=1)) ** 0.5 / GRAM_WEIGHT)
        return TfIdf(terms, words, grams)


def _divide_rows(matrix: csr_array, divisors: np.ndarray) -> None:
    matrix.data /= np.where(divisors > 0, divisors, 1).repeat(np.diff(matrix.indptr))


@form("text_projection")
class Projection:
    """A linear function of a text's TF-IDF vector, with several outputs."""

    vectoriser: Vectoriser
    weights: np.ndarray
    bias: np.ndarray

    def applied(self, counts: Counts) -> np.ndarray:
        """Return the outputs. They are rounded only once, so that ONNX gives a repeated text the same key."""
        return (self.vectoriser.matrix(counts, float).times(self._doubles) + self.bias).astype(np.float32)

    @cached_property
    def _doubles(self) -> np.ndarray:
        return self.weights.astype(float)
