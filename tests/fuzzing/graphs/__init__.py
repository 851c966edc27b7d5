"""Random ONNX graphs, judged by ONNX Runtime."""
