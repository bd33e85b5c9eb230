## libggml-opscope.so, the plug-in for llama.cpp.
