"""The GPU kit's driver, which docs/internals/gpu-kit.md describes."""
