"""A network lowered to ONNX and run on ONNX Runtime."""
