## The Vulkan backend and platform, and the runtime's side, all of which need Vulkan's headers.

if WITH_VULKAN
runtime_sources += \
    runtime/vulkan_driver.c runtime/vulkan_driver.h runtime/vulkan_executor.c \
    runtime/vulkan_launch.c runtime/vulkan_memory.c runtime/vulkan_pipelines.c \
    runtime/vulkan_session.h runtime/vulkan_weights.c
libtools_a_SOURCES += \
    jit/vulkan/backend.c jit/vulkan/contract.c jit/vulkan/contract.h jit/vulkan/devices.c \
    jit/vulkan/devices.h jit/vulkan/platform.c jit/vulkan/shared_memory.c jit/vulkan/shared_memory.h \
    jit/vulkan/submissions.c jit/vulkan/submissions.h

## The compiler stands apart, so that the tests can link a newer one in its place.
noinst_LIBRARIES += libspirv.a
libspirv_a_SOURCES = \
    jit/vulkan/optimizer.cc jit/vulkan/optimizer.h jit/vulkan/spirv.c jit/vulkan/spirv.h
spirv_libraries = libspirv.a $(SPIRV_LIBS) -lstdc++
endif
