"""Whole models through opscope.torch.quantize, beside PyTorch's own types and quantizers."""
