"""A model's aggregates as point-in-time SQL over the raw related tables. `features` is the way in.

It computes from the same plans as NumPy does (`game.related.plans`), under the rules of `game.related.timing`.
Unlike a model's query, this one is meant to be read, so it is written as plain text with telling names.
"""
