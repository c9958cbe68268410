"""The search for one short formula, also known as symbolic regression.

Read the modules in this order. `game.formulas` has the fitting and the rounding of a formula's numbers.

1. The whole search: `search`, `island`, `validation`, `front`, `smoothing`, `clock`.
2. Evolution on one set of rows: `breeding`, `population`, `stepwise`.
3. How a formula is judged: `sample`, `fitting`, `tape`, `soundness`, `intervals`, `probes`.
4. The mutations: `editing`, `growing`, `reshaping`, `power_laws`, `shrinking`.
5. The terms that mutations put in: `inputs`, `library`, `shapes`, `screening`.
6. Shrinkage on noisy tables: `reference`, `additive`.
7. The trees: `nodes`, `algebra`, `operations`, `writing`.
"""
