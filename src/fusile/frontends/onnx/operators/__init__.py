"""ONNX's operators, in the NumPy that compiles. The same code folds constants and words errors."""
