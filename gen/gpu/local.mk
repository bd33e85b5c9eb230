## What the CUDA and Vulkan generators share.

libtools_a_SOURCES += gen/gpu/plan.c gen/gpu/plan.h gen/gpu/source.c gen/gpu/source.h
