"""ONNX Runtime's inner package, from which programs import its exceptions."""
