"""A whole model as an ONNX graph. It needs the `onnx` extra."""
