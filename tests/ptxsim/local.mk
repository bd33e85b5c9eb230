## The simulator's own tests, and a copy of it that passes for a GPU.

if WITH_CUDA
check_PROGRAMS += ptxsim-as-gpu/libcuda.so.1
endif

ptxsim_as_gpu_libcuda_so_1_SOURCES =
ptxsim_as_gpu_libcuda_so_1_LINK = \
    $(LINK_PTXSIM) -Wl,--version-script,$(srcdir)/tests/ptxsim/as-gpu.map -o $@
ptxsim_as_gpu_libcuda_so_1_DEPENDENCIES = libptxsim.a tests/ptxsim/as-gpu.map
