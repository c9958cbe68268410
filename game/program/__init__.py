"""A prediction as a program: a graph of a few operations, and the back ends that run it.

- `graph` lists the operations, and shares equal nodes as they are made.
- `tracing` and `operations` let a fitted class state its prediction once, in NumPy's notation. Given arrays,
  that statement computes. Given a `Traced` matrix, it builds the graph.
- `numpy_backend` and `native` run a graph. The back ends for ONNX, SQL and formulas are in `automl`.
"""
