"""Measures how well language models predict once quantized; see docs/reference/quantization.md."""
