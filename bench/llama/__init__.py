"""Whole models in llama.cpp, with and without the plug-in, and in ik_llama.cpp.

docs/reference/llama-cpp-benchmark.md gives the method.
"""
