"""ONNX's operators, in the NumPy that compiles. NumPy also runs them, to fold constants and raise errors."""
