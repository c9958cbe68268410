"""Computes a text column's features in ONNX, from its Unicode code points.

It mirrors `tables/text/tfidf.py`, and must give the same results.
"""

import re
from functools import cache
from itertools import product

import numpy as np

from automl.export.vectors import Vector
from automl.export.writer import Writer
from automl.tables.fields import Field
from automl.tables.text.parts import LENGTH, SCORE, TOPIC, numbered
from automl.tables.text.tfidf import (
    GRAM_WEIGHT,
    HASH_BITS,
    LETTER,
    LONGEST_GRAM,
    ODD,
    TextProjection,
    Vocabulary,
)
from game.program.tracing import Traced

_LAST_LISTED = 0x40000
"""The last code point in the table of character kinds.

All later code points are treated like it: they may be part of a word, and are neither letters nor digits.
"""
_NUL = 0x110000
"""The number that stands for the character NUL in the input, where zero means padding."""
_KINDS = np.array(list(product([False, True], repeat=3)))
"""All eight kinds of character, as rows of three flags: not a space, may be in a word, and alphanumeric."""
_SPACE, _APOSTROPHE, _CURLY_APOSTROPHE = map(ord, " '\u2019")
_FILLER = [*b"ab cd "]
"""The characters of a dummy row that is added to every batch, so that no tensor is ever empty."""
_TINY = 1e-30
"""A number that is added to avoid division by zero.

It must not be zero in float32, or onnxruntime would optimise the addition away.
"""


def code_points(texts: list[str]) -> np.ndarray:
    """Return the graph's input for tidied texts: a row of case-folded code points each, padded with zeros."""
    folded = [text.casefold() for text in texts]
    lengths = np.array([len(text) for text in folded])
    points = np.frombuffer("".join(folded).encode("utf-32-le", "surrogatepass"), "<u4")
    matrix = np.zeros((len(folded), max(1, lengths.max())), np.int64)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = np.where(points == 0, _NUL, points)
    return matrix


@cache
def _kind_numbers() -> np.ndarray:
    """Return each code point's row in `_KINDS`. Padding counts as a space."""
    is_letter = re.compile(LETTER).match
    characters = [" ", *map(chr, range(1, _LAST_LISTED + 1))]
    marks = [(not each.isspace(), bool(is_letter(each)), each.isalnum()) for each in characters]
    return (np.array(marks) @ [4, 2, 1]).astype(np.uint8)


def _top_bits(hashes: Vector, count: int) -> Vector:
    return hashes.made("BitShift", hashes.astype(np.uint64), np.uint64(64 - count), direction="RIGHT").astype(
        np.int64
    )


def _joined(first: Vector, second: Vector) -> Vector:
    """Combine two hashes into one, as the tokeniser does.

    The signed arithmetic here wraps around to the same bits as its unsigned arithmetic.
    """
    odd = ODD.view(np.int64)
    mixed = (first * odd + second) * odd
    return mixed.made("BitwiseXor", mixed, _top_bits(mixed, 32)) * odd


def _at_own_start(values: Vector, is_start: Vector) -> Vector:
    """Return for each entry the value at the start of its segment, where `is_start` marks the starts.

    Entries before the first start get the value at the last start.
    """
    return (is_start.running_count() - 1).in_table(values.where(is_start))


def _damped(counts: Vector) -> Vector:
    return counts.made("Log", counts) + 1.0


class _Texts:
    """Tokenises a batch of texts in ONNX, and hashes their words, word pairs and character n-grams.

    The characters of all rows lie in one flat vector, as do the words; vectors of `owners` give each entry's
    row.
    """

    def __init__(self, matrix: Vector) -> None:
        padded = matrix.made("Pad", matrix, [0, 0, 0, 1])
        width, self.rows = padded.made("Shape", padded, start=1), padded.length + 1
        characters = padded.reshaped(-1)
        cells, is_there = characters.length.counting(), characters > 0
        owners = (cells / width).followed_by(padded.length * np.ones(len(_FILLER), int))
        places = _joined(cells % width, characters % _NUL) * is_there.astype(np.int64)
        self.hashes = places.summed_by(cells / width, self.rows, np.int64)
        self._split(characters.followed_by(_FILLER), owners)

    def _split(self, characters: Vector, owners: Vector) -> None:
        """Split the characters into tokens, and count the words of each row."""
        characters = characters.made("Where", characters.equals(_CURLY_APOSTROPHE), _APOSTROPHE, characters)
        listed = characters.made("Min", characters, _LAST_LISTED)
        kinds = listed.in_table(_kind_numbers()).astype(np.int64)
        is_solid, is_letter, is_counted = (kinds.in_table(marks) for marks in _KINDS.T)
        # A word has one apostrophe at most, so in a chain of them every other one joins.
        may_join = characters.equals(_APOSTROPHE) & is_letter.before() & is_letter.after()
        is_chained, joints = is_letter | may_join, may_join.running_count()
        is_odd = ((joints - _at_own_start(joints, is_chained & ~is_chained.before())) % 2).equals(1)
        is_inside = is_letter | (may_join & is_odd)
        is_start = is_solid & ~(is_inside & is_inside.before())
        self.owners = owners.where(is_start)
        self.lengths = is_counted.where(is_start).astype(float).summed_by(self.owners, self.rows)
        self._spell(characters.where(is_solid) % _NUL, is_start.where(is_solid))

    def _spell(self, characters: Vector, is_start: Vector) -> None:
        """Hash each token, each pair of adjacent tokens, and the character n-grams within each token."""

        def interleaved(first: Vector, *others: Vector) -> Vector:
            return (
                first.reshaped(-1, 1)
                .followed_by(*(each.reshaped(-1, 1) for each in others), axis=1)
                .reshaped(-1)
            )

        spaces, number, always = characters * 0 + _SPACE, is_start.running_count() - 1, is_start | True
        is_kept = interleaved(is_start, always, is_start.after(True))
        letters = interleaved(spaces, characters, spaces).where(is_kept)
        words, positions = interleaved(number, number, number).where(is_kept), letters.length.counting()
        places = positions - _at_own_start(positions, interleaved(is_start, ~always, ~always).where(is_kept))
        own = _joined(places, letters).summed_by(words, self.owners.length, np.int64)
        self.word_counts = _joined(self.owners, own).occurrences()
        is_pair = self.owners[1:].equals(self.owners[:-1])
        self.term_owners = self.owners.followed_by(self.owners[1:].where(is_pair))
        self.terms = _top_bits(own.followed_by(_joined(own[:-1], own[1:]).where(is_pair)), HASH_BITS)
        grams, found = letters, []
        for last in range(1, LONGEST_GRAM):
            grams, is_inside = _joined(grams[:-1], letters[last:]), words[:-last].equals(words[last:])
            found.append((words[last:].where(is_inside), grams.where(is_inside)))
        self.gram_words, grams = (first.followed_by(*others) for first, *others in zip(*found, strict=True))
        self.grams = _top_bits(grams, HASH_BITS)

    def projected(self, projection: TextProjection) -> Vector:
        """Return each row's normalised TF-IDF vector times the projection's weights, plus its bias."""
        vectoriser, width = projection.vectoriser, len(projection.vectoriser.terms.hashes)
        counts = (self.term_owners * 2**HASH_BITS + self.terms).occurrences()
        terms = _weighed(self.terms, vectoriser.terms, projection.weights[:width])
        counts_in_words = (self.gram_words * 2**HASH_BITS + self.grams).occurrences().reshaped(-1, 1)
        grams = [
            (each / counts_in_words).summed_by(self.gram_words, self.owners.length)
            for each in _weighed(self.grams, vectoriser.grams, projection.weights[width:])
        ]
        of_grams = self._normalised(grams[0], grams[1], self.word_counts, self.owners) * GRAM_WEIGHT
        return self._normalised(*terms, counts, self.term_owners) + of_grams + projection.bias.astype(float)

    def _normalised(self, products: Vector, squares: Vector, counts: Vector, owners: Vector) -> Vector:
        """Return each row's projection, summed over its terms and divided by the norm of its TF-IDF vector.

        A term that occurs n times has the weight 1 + log(n), which is shared equally among its occurrences.
        """
        counts = counts.reshaped(-1, 1)
        squared = (squares * _damped(counts) * _damped(counts) / counts).summed_by(owners, self.rows)
        length = squared.made("Sqrt", squared + _TINY)
        return (products * _damped(counts) / counts).summed_by(owners, self.rows) / length


def _weighed(hashes: Vector, vocabulary: Vocabulary, weights: np.ndarray) -> tuple[Vector, Vector]:
    """Return for each term hash its projection weights times its IDF, and its squared IDF.

    Both are zero for a term that is not in the vocabulary.
    """
    places = hashes.places_among(vocabulary.hashes)
    idf, own = (
        places.in_table(np.pad(each, ((0, 1), (0, 0)))).astype(float)
        for each in (vocabulary.idf[:, None], weights)
    )
    return own * idf, idf * idf


def text_parts(writer: Writer, name: str, field: Field) -> dict[str, Traced]:
    """Add a text column's features (length, topics and scores) to the ONNX graph, and return them by name.

    `name` is the graph input that holds the code points.
    """
    assert field.topics
    texts = _Texts(Vector(writer, name))
    found: list[tuple[tuple[str, ...], Vector]] = [((LENGTH,), texts.lengths.reshaped(-1, 1))]
    if count := len(field.topics.bias):
        found.append((numbered(TOPIC, count), texts.projected(field.topics)))
    if scores := field.scores:
        places, own = (
            texts.hashes.places_among(scores.repeated.view(np.int64)),
            texts.projected(scores.projection),
        )
        kept = places.in_table(np.pad(scores.kept, ((0, 1), (0, 0)))).astype(float)
        own = own.made("Where", places.equals(len(scores.kept)).reshaped(-1, 1), own, kept)
        found.append((numbered(SCORE, len(scores.projection.bias)), own))
    # Rounded as the model's own are, so that a value is the same key.
    tensors = [
        (names, writer.traced(own[:-1].astype(np.float32).astype(float).name, len(names)))
        for names, own in found
    ]
    return {part: own[:, place] for names, own in tensors for place, part in enumerate(names)}
