"""Texts as sparse TF-IDF vectors of their words, pairs of words and character n-grams, all known by hash.

scikit-learn's vectorisers make a string of each term of each text. Arrays of hashes need none.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from game.anonymity import LEAST_SEEN
from game.fitted.base import form

# A word is what lies between separators, since `\w` would cut it at every vowel sign. Each punctuation mark,
# symbol and character of Chinese or Japanese is a word by itself.
LETTER = (
    r"[^\s!-/:-@\[-`{-~\xa1-\xbf\u060c\u061b\u061f\u06d4\u0964\u0965\u200b\u2010-\u2bff"
    r"\u3000-\u30ff\u3400-\u9fff\U0001f000-\U0001faff]"
)
_SPACE, _SYMBOL, _LETTER = range(3)
"""The kinds of characters."""
HASH_BITS = 30
"""The number of bits of a term's hash that are kept as its column index."""
ODD = np.uint64(0x9E3779B97F4A7C15)
"""The odd multiplier of the hash function: 2**64 divided by the golden ratio."""
LONGEST_GRAM = 5
"""The length of the longest character n-gram. The shortest has two characters."""
GRAM_WEIGHT = 0.7
"""The weight of a text's character n-grams in its TF-IDF vector, where its words and pairs have weight 1."""
_CHARACTERS_AT_ONCE = 1_000_000
"""About how many characters of text are tokenised in one block."""
_MOST_KEPT_BLOCKS = 50
"""The most blocks of texts whose term counts are cached inside `counting_once`."""


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Combine two arrays of hashes into one, element by element. Saved models depend on this exact formula."""
    mixed = first * ODD
    mixed += second
    mixed *= ODD
    mixed ^= mixed >> np.uint64(32)
    mixed *= ODD
    return mixed


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _summed(letters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return a hash of each string, given the strings' concatenated code points and their lengths.

    The hash is a sum over the string's characters and their positions, so that ONNX can compute it too.
    """
    starts = sizes.cumsum() - sizes
    places = np.arange(len(letters))
    places -= starts.repeat(sizes)
    sums, has_letters = np.zeros(len(sizes), dtype=np.uint64), sizes > 0
    sums[has_letters] = np.add.reduceat(_joined(places.view(np.uint64), letters), starts[has_letters])
    return sums


def hashes_of(texts: Sequence[str]) -> np.ndarray:
    """Return a 64-bit hash of each text, ignoring letter case. Saved models depend on these exact values."""
    folded = ([text.casefold() for text in block] for block in _blocks(texts))
    return np.concatenate(
        [_summed(_code_points("".join(own)), np.array([*map(len, own)], int)) for own in folded]
    )


def _blocks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield the texts in consecutive blocks of about a million characters."""
    blocks = np.cumsum([len(text) + 1 for text in texts]) // _CHARACTERS_AT_ONCE
    for first, end in pairwise([0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(texts)]):
        yield texts[first:end]


def _counted(rows: list[np.ndarray], hashes: list[np.ndarray], size: int) -> csr_array:
    """Return a sparse matrix of `size` rows that counts how often each hash occurs in each row."""
    columns = (np.concatenate(hashes) >> np.uint64(64 - HASH_BITS)).astype(np.int32)
    return _count_matrix(np.concatenate(rows), columns, (size, 2**HASH_BITS))


def _count_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Count how often each (row, column) occurs. One sort of all is faster than SciPy's sort of each row."""
    cells, counts = np.unique(rows << HASH_BITS | columns, return_counts=True)
    starts = cells.searchsorted(np.arange(shape[0] + 1) << HASH_BITS).astype(np.int32)
    own_columns = (cells & (2**HASH_BITS - 1)).astype(np.int32)
    return csr_array((counts.astype(np.float32), own_columns, starts), shape=shape)


@lru_cache(maxsize=10_000)
def _kind_of(code_point: int) -> int:
    if re.match(LETTER, chr(code_point)):
        return _LETTER
    return _SPACE if chr(code_point).isspace() else _SYMBOL


def _word_spans(letters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where each word starts and ends, and which code points are in words. The last is a space.

    A word is a symbol, or a run of letters with at most one apostrophe inside. A regular expression says that
    more briefly, but makes a string of every word.
    """
    table = np.zeros(letters.max() + 1, dtype=np.uint8)
    table[letters] = True
    present = np.flatnonzero(table)
    table[present] = [_kind_of(each) for each in present.tolist()]
    kinds = table[letters]
    is_in_run = kinds == _LETTER
    breaks = np.flatnonzero(~is_in_run)
    apostrophes = np.flatnonzero(letters[breaks] == ord("'"))
    between_letters = apostrophes[is_in_run[breaks[apostrophes] - 1] & is_in_run[breaks[apostrophes] + 1]]
    # In a chain such as a'b'c'd, every other apostrophe joins, beginning with the first.
    chain_starts = np.where(np.diff(between_letters, prepend=-2) > 1, between_letters, 0)
    joining = between_letters[(between_letters - np.maximum.accumulate(chain_starts)) % 2 == 0]
    is_in_run[breaks[joining]] = True
    is_in_word, goes_on = kinds != _SPACE, is_in_run[:-1] & is_in_run[1:]
    starts = np.flatnonzero(is_in_word & ~np.append(False, goes_on))
    return starts, np.flatnonzero(is_in_word[:-1] & ~goes_on) + 1, is_in_word


def _words_in(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return for each occurrence of a word the number of its text and its code, and the word of each code."""
    folded = [text.casefold() for text in texts]
    whole = " ".join(folded).replace("\u2019", "'") + " "
    letters = _code_points(whole)
    starts, ends, is_in_word = _word_spans(letters)
    codes, distinct = pd.factorize(_summed(letters[is_in_word], ends - starts))
    examples = np.empty(len(distinct), dtype=int)
    examples[codes] = np.arange(len(codes))
    spans = zip(starts[examples].tolist(), ends[examples].tolist(), strict=True)
    words_so_far = starts.searchsorted(np.cumsum([len(text) + 1 for text in folded]))
    rows = np.arange(len(texts)).repeat(np.diff(words_so_far, prepend=0))
    return rows, codes, [whole[start:end] for start, end in spans]


def _spelled(words: list[str]) -> tuple[np.ndarray, csr_array]:
    """Return each word's hash, and a sparse 0/1 matrix of the character n-grams in each word.

    A word is padded with a space on each side before its n-grams are taken.
    """
    letters = _code_points("".join(f" {word} " for word in words))
    sizes = np.array([len(word) + 2 for word in words], dtype=int)
    owners = np.arange(len(words)).repeat(sizes)
    rows, hashes, grams = [], [], letters.astype(np.uint64)
    for last in range(1, LONGEST_GRAM):
        grams = _joined(grams[:-1], letters[last:])
        is_inside = owners[:-last] == owners[last:]
        rows.append(owners[last:][is_inside])
        hashes.append(grams[is_inside])
    return _summed(letters, sizes), _counted(rows, hashes, len(words)).sign()


@dataclass(frozen=True, eq=False)
class Counts:
    """The counts of words, word pairs and character n-grams in a list of texts, before TF-IDF weighting."""

    terms: csr_array
    """How often each word and word pair occurs: a row for each text, and a column for each hash."""
    words: csr_array
    """How often each word occurs: a row for each text, and a column for each distinct word."""
    grams: csr_array
    """Which character n-grams each word has: a row for each distinct word, and a column for each hash.

    Storing them for each text would take many times the memory.
    """
    lengths: np.ndarray
    """The number of words in each text, not counting punctuation."""

    @staticmethod
    def of(texts: Sequence[str]) -> "Counts":
        rows, codes, known = _words_in(texts)
        words = _count_matrix(rows, codes, (len(texts), len(known)))
        hashes, grams = _spelled(known)
        own = hashes[codes]
        is_pair = rows[1:] == rows[:-1]
        terms = _counted([rows, rows[1:][is_pair]], [own, _joined(own[:-1], own[1:])[is_pair]], len(texts))
        return Counts(terms, words, grams, words @ np.array([word[0].isalnum() for word in known], np.float32))


_counted_blocks: ContextVar[dict[tuple[str, ...], Counts] | None] = ContextVar("counted_blocks", default=None)


@contextmanager
def counting_once() -> Iterator[None]:
    """Cache term counts inside this context, so that texts that are encoded twice are tokenised only once."""
    token = _counted_blocks.set({})
    try:
        yield
    finally:
        _counted_blocks.reset(token)


def in_blocks(texts: Sequence[str]) -> Iterator[Counts]:
    """Yield the term counts of one block of texts at a time, which bounds the memory that tokenising takes."""
    for block in map(tuple, _blocks(texts)):
        counted = _counted_blocks.get()
        if counted is None or (len(counted) >= _MOST_KEPT_BLOCKS and block not in counted):
            yield Counts.of(block)
        else:
            if block not in counted:
                counted[block] = Counts.of(block)
            yield counted[block]


@dataclass(frozen=True, eq=False)
class TfIdf:
    """A TF-IDF matrix with a row for each text, stored in factored form to save memory.

    The full matrix is `[terms, words @ grams]`: the columns of words and word pairs, and then those of
    character n-grams.
    """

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
        """Return a document frequency for each column of the matrix.

        For a word or pair it is the number of texts that have it. For a character n-gram it is that number
        summed over the words that contain the n-gram.
        """
        in_words = (self.grams > 0).T @ _column_counts(self.words)
        return np.concatenate([_column_counts(self.terms), in_words])


def _column_counts(matrix: csr_array) -> np.ndarray:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


@form("vocabulary")
class Vocabulary:
    """The hashed terms that a TF-IDF vectoriser knows, with their inverse document frequencies."""

    hashes: np.ndarray
    """The hashes of the known terms, in ascending order."""
    idf: np.ndarray

    @staticmethod
    def of(matrix: csr_array, repeats: np.ndarray, texts: int, most: int) -> "Vocabulary":
        """Return the vocabulary of up to `most` of the commonest hashed terms that occur at least twice.

        `matrix` has a column for each hash, and its row i counts `repeats[i]` times. `texts` is the number of
        texts.
        """
        hashes, places = np.unique(matrix.indices, return_inverse=True)
        counts = np.bincount(places, repeats.repeat(np.diff(matrix.indptr)), len(hashes))
        kept = np.sort(np.argsort(-counts, kind="stable")[: min(most, int((counts >= LEAST_SEEN).sum()))])
        idf = 1 + np.log((1 + texts) / (1 + np.minimum(counts[kept], texts)))
        return Vocabulary(hashes[kept].astype(np.int32), idf.astype(np.float32))

    @cached_property
    def _buckets(self) -> tuple[int, np.ndarray, np.ndarray]:
        """Return the shift from a hash to its bucket, where buckets begin, and the hashes with an end mark."""
        bits = min(HASH_BITS, len(self.hashes).bit_length() + 3)
        sizes = np.bincount(self.hashes >> (HASH_BITS - bits), minlength=2**bits)
        firsts = (sizes.cumsum() - sizes).astype(np.int32)
        return HASH_BITS - bits, firsts, np.append(self.hashes, np.int32(2**HASH_BITS))

    def _found(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which hashes are known, and their places. Hashes are spread evenly, so few need a search."""
        shift, firsts, known = self._buckets
        places = firsts.take(hashes >> shift)
        later = np.flatnonzero(known.take(places) < hashes)
        places[later] = known.searchsorted(hashes[later])
        found = np.flatnonzero(known.take(places) == hashes)
        return found, places.take(found)

    def weighed(self, counts: csr_array, dtype: type) -> csr_array:
        """Return TF-IDF values for the terms in the vocabulary: 1 + log(count), times the term's IDF."""
        found, places = self._found(counts.indices)
        starts = found.searchsorted(counts.indptr).astype(np.int32)
        values = (1 + np.log(counts.data.take(found), dtype=dtype)) * self.idf.take(places)
        return csr_array((values, places, starts), shape=(counts.shape[0], len(self.hashes)))


@form("vectoriser")
class Vectoriser:
    """A fitted TF-IDF vectoriser, with one vocabulary of words and word pairs, and one of character n-grams."""

    terms: Vocabulary
    grams: Vocabulary

    @staticmethod
    def of(counts: Counts, most: int) -> "Vectoriser":
        """Fit a vectoriser of up to `most` words and pairs, and as many n-grams, to distinct texts."""
        texts = len(counts.lengths)
        return Vectoriser(
            Vocabulary.of(counts.terms, np.ones(texts), texts, most),
            Vocabulary.of(counts.grams, _column_counts(counts.words), texts, most),
        )

    def matrix(self, counts: Counts, dtype: type = np.float32) -> TfIdf:
        """Return the texts' TF-IDF matrix, with each row normalised.

        A row's words and pairs have an L2 norm of 1. Its character n-grams would have a norm of `GRAM_WEIGHT`
        if no two of its words shared an n-gram.
        """
        terms, grams = self.terms.weighed(counts.terms, dtype), self.grams.weighed(counts.grams, dtype)
        words = counts.words.copy()
        words.data = 1 + np.log(words.data, dtype=dtype)
        _divide_rows(terms, terms.power(2).sum(axis=1) ** 0.5)
        _divide_rows(words, (words.power(2) @ grams.power(2).sum(axis=1)) ** 0.5 / GRAM_WEIGHT)
        return TfIdf(terms, words, grams)


def _divide_rows(matrix: csr_array, divisors: np.ndarray) -> None:
    matrix.data /= np.where(divisors > 0, divisors, 1).repeat(np.diff(matrix.indptr))


@form("text_projection")
class TextProjection:
    """A linear function of a text's TF-IDF vector, with several outputs."""

    vectoriser: Vectoriser
    weights: np.ndarray
    bias: np.ndarray

    def applied(self, counts: Counts) -> np.ndarray:
        """Return the linear function's outputs for each text, given the texts' term counts.

        They are computed in float64 and rounded to float32 once, so that an ONNX export gives exactly the same
        values.
        """
        return (self.vectoriser.matrix(counts, float).times(self._doubles) + self.bias).astype(np.float32)

    @cached_property
    def _doubles(self) -> np.ndarray:
        return self.weights.astype(float)
