## Finding devices; their memory and clocks; emulators.

libtools_a_SOURCES += \
    device/device.c device/device.h \
    device/tile_subset.h \
    device/target.c device/target.h \
    device/cpu/emulator.c device/cpu/emulator.h \
    device/cpu/meter.c device/cpu/meter.h \
    device/cpu/platform.c \
    device/cpu/partial_call.c device/cpu/partial_call.h \
    device/cuda/devices.c device/cuda/devices.h \
    device/cuda/platform.c device/cuda/platform.h

if WITH_VULKAN
libtools_a_SOURCES += \
    device/vulkan/devices.c device/vulkan/devices.h \
    device/vulkan/platform.c \
    device/vulkan/submissions.c device/vulkan/submissions.h
endif
