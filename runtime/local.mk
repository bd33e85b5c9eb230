## The runtime. Every bundle carries a copy, so it has no debug information.

lib_LTLIBRARIES = libopscope.la
include_HEADERS = runtime/opscope.h runtime/opscope_table.h
pkgconfig_DATA = runtime/opscope.pc
libopscope_la_SOURCES = $(runtime_sources)
libopscope_la_CFLAGS = $(LIBRARY_CFLAGS) -fvisibility=hidden
libopscope_la_LDFLAGS = -version-info 0:0:0
# libtool would drop this flag, and so link UBSan's own library.
if WITH_SANITIZERS
libopscope_la_LDFLAGS += -Wc,-fsanitize-undefined-trap-on-error
endif
runtime_sources = \
    runtime/bind.c runtime/checksum.c runtime/checksum.h runtime/cpu.c runtime/cpu.h runtime/cpu_executor.c \
    runtime/cuda_driver.c runtime/cuda_driver.h runtime/cuda_executor.c runtime/cuda_executor.h \
    runtime/cuda_launch.c runtime/stream_k.h runtime/failure.c \
    runtime/failure.h runtime/functions.c runtime/functions.h runtime/matmul.c runtime/model.h \
    runtime/library_file.c runtime/library_file.h runtime/open.c \
    runtime/open_plans.c runtime/open_plans.h runtime/operation.c runtime/panel_shape.h \
    runtime/plans.c runtime/plans.h \
    runtime/pool.c runtime/pool.h runtime/quota.c runtime/seal.c runtime/seal.h runtime/session.c \
    runtime/session.h runtime/sized.h runtime/weights_file.c runtime/weights_file.h
if WITH_VULKAN
runtime_sources += \
    runtime/vulkan_driver.c runtime/vulkan_driver.h runtime/vulkan_executor.c \
    runtime/vulkan_launch.c runtime/vulkan_memory.c runtime/vulkan_pipelines.c \
    runtime/vulkan_session.h runtime/vulkan_weights.c
endif

libtools_a_SOURCES += $(runtime_sources)
