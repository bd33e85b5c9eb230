## The Vulkan target's cmocka cases. With a newer prefix, they and opscope-gen are linked a second
## time, against its glslang.

if WITH_VULKAN
check_PROGRAMS += vulkan-tests
check_LIBRARIES = libvulkan-tests.a
libvulkan_tests_a_SOURCES = tests/templates/vulkan/bounds_check.c tests/templates/vulkan/bounds_check.h tests/templates/vulkan/kernels.c \
    tests/templates/vulkan/fault_injection.c tests/templates/vulkan/fault_injection.h $(shared_test_sources)
libvulkan_tests_a_CFLAGS = $(unit_tests_CFLAGS)
vulkan_tests_SOURCES =
vulkan_tests_LDADD = libvulkan-tests.a $(unit_tests_LDADD)

check_PROGRAMS += vulkan-host-tests
vulkan_host_tests_SOURCES = tests/device/vulkan/features.c tests/device/vulkan/host.c tests/device/vulkan/host.h \
    tests/device/vulkan/memory.c tests/device/vulkan/rotation.c
vulkan_host_tests_CFLAGS = $(unit_tests_CFLAGS)
vulkan_host_tests_LDADD = $(vulkan_tests_LDADD)
vulkan_host_tests_LDFLAGS = -Wl,--wrap=opscope_vulkan_load

if WITH_NEWER_VULKAN
check_PROGRAMS += vulkan-tests-newer opscope-gen-newer
check_LIBRARIES += libspirv-newer.a
libspirv_newer_a_SOURCES = $(libspirv_a_SOURCES)
libspirv_newer_a_CPPFLAGS = -isystem $(NEWER_VULKAN)/include $(AM_CPPFLAGS)
newer_libraries = $(IMPORT_LIBS) libspirv-newer.a \
    -L$(NEWER_VULKAN)/lib -lglslang -lglslang-default-resource-limits -lSPIRV-Tools-opt \
    -lSPIRV-Tools -lstdc++
vulkan_tests_newer_SOURCES =
vulkan_tests_newer_LDADD = libvulkan-tests.a $(newer_libraries) $(CMOCKA_LIBS)
vulkan_tests_newer_LDFLAGS = -R$(NEWER_VULKAN)/lib
opscope_gen_newer_SOURCES = $(opscope_gen_SOURCES)
opscope_gen_newer_LDADD = $(newer_libraries)
opscope_gen_newer_LDFLAGS = $(vulkan_tests_newer_LDFLAGS)
endif
endif
