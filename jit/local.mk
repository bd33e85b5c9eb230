## Compiling and loading.

libtools_a_SOURCES += \
    jit/backend.c jit/backend.h \
    jit/cpu/backend.c \
    jit/cpu/clang.c jit/cpu/clang.h \
    jit/cpu/contract.c jit/cpu/contract.h \
    jit/cpu/data_compiler.c jit/cpu/data_compiler.h \
    jit/cpu/guest.c jit/cpu/guest.h \
    jit/cpu/libraries.c jit/cpu/libraries.h \
    jit/cpu/linker.c jit/cpu/linker.h \
    jit/cpu/llvm.c jit/cpu/llvm.h \
    jit/cuda/backend.c \
    jit/cuda/nvrtc.c jit/cuda/nvrtc.h \
    jit/cuda/object.c jit/cuda/object.h \
    jit/cuda/toolkit.c jit/cuda/toolkit.h

if WITH_VULKAN
libtools_a_SOURCES += \
    jit/vulkan/backend.c \
    jit/vulkan/contract.c jit/vulkan/contract.h \
    jit/vulkan/shared_memory.c jit/vulkan/shared_memory.h

## The compiler stands apart, so that the tests can link a newer one in its place.
noinst_LIBRARIES += libspirv.a
libspirv_a_SOURCES = \
    jit/vulkan/optimizer.cc jit/vulkan/optimizer.h jit/vulkan/spirv.c jit/vulkan/spirv.h
spirv_libraries = libspirv.a $(SPIRV_LIBS) -lstdc++
endif
