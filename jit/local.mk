## What the backends share, and the CUDA backend.

libtools_a_SOURCES += \
    jit/backend.c jit/backend.h jit/cuda/backend.c jit/cuda/cost.c jit/cuda/cost.h \
    jit/cuda/devices.c jit/cuda/devices.h jit/cuda/nvrtc.c jit/cuda/nvrtc.h jit/cuda/object.c \
    jit/cuda/object.h jit/cuda/platform.c jit/cuda/platform.h jit/cuda/profile.c \
    jit/cuda/profile.h jit/machine.c jit/machine.h jit/ptxsim/ptxsim.h jit/sample.h
