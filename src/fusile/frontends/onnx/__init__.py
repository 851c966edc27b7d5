"""Translates an ONNX graph to a NumPy function with one line for each node. Nothing here imports xDSL."""
