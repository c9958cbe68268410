"""A whole model as an ONNX graph, which needs the `onnx` extra, or in the folder `sql` as a query."""
