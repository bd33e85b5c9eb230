## What the backends share, and those of the CPU and CUDA.

libtools_a_SOURCES += jit/backend.c jit/backend.h jit/machine.c jit/machine.h jit/sample.h

libtools_a_SOURCES += \
    jit/cpu/backend.c jit/cpu/clang.c jit/cpu/clang.h jit/cpu/contract.c jit/cpu/contract.h \
    jit/cpu/emulator.c jit/cpu/emulator.h jit/cpu/guest.c jit/cpu/guest.h jit/cpu/libraries.c \
    jit/cpu/libraries.h jit/cpu/linker.c jit/cpu/linker.h jit/cpu/llvm.c jit/cpu/llvm.h \
    jit/cpu/meter.c jit/cpu/meter.h jit/cpu/platform.c jit/cpu/slice.c jit/cpu/slice.h

libtools_a_SOURCES += \
    jit/cuda/backend.c jit/cuda/cost.c jit/cuda/cost.h jit/cuda/devices.c jit/cuda/devices.h \
    jit/cuda/nvrtc.c jit/cuda/nvrtc.h jit/cuda/object.c jit/cuda/object.h jit/cuda/platform.c \
    jit/cuda/platform.h jit/cuda/profile.c jit/cuda/profile.h jit/cuda/toolkit.c jit/cuda/toolkit.h \
    jit/ptxsim/ptxsim.h
