"""Whole models in ONNX Runtime, with and without the execution provider."""
