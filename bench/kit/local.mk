## make gpu-kit, and make cuda-audit [AUDIT_FLAGS=...]; docs/internals/cuda-kernels.md describes both.

rig_sources = bench/kit/families.c bench/kit/families.h bench/kit/standalone_tuner.c bench/kit/standalone_tuner.h
EXTRA_DIST += bench/kit/README.md

if WITH_CUDA
check_PROGRAMS += opscope-audit opscope-kit
opscope_audit_SOURCES = $(rig_sources) bench/audit/sass.c bench/audit/sass.h bench/audit/main.c
opscope_audit_LDADD = $(RUN_LIBS)

# The kit goes to machines that have nothing installed, so all but glibc is linked in.
opscope_kit_SOURCES = $(rig_sources) bench/kit/bandwidth.c bench/kit/cublas.c bench/kit/main.c \
    bench/kit/comparisons.h bench/kit/benchmark.c bench/kit/benchmark.h bench/kit/correctness.c bench/kit/correctness.h
opscope_kit_LDADD = libtools.a -l:libjansson.a -l:libxxhash.a
if WITH_VULKAN
opscope_kit_LDADD += libspirv.a $(SPIRV_LIBS) -l:libstdc++.a
opscope_kit_LDFLAGS = -Wc,-static-libgcc
endif
opscope_kit_LDADD += -lm

opscope-gpu-kit.tar.gz: opscope-kit ptxsim/libcuda.so.1 bench/kit/README.md LICENSE
	$(AM_V_GEN)rm -rf opscope-gpu-kit && $(MKDIR_P) opscope-gpu-kit/ptxsim && \
	$(STRIP) -o opscope-gpu-kit/opscope-kit opscope-kit && \
	$(STRIP) --strip-unneeded -o opscope-gpu-kit/ptxsim/libcuda.so.1 ptxsim/libcuda.so.1 && \
	cp $(srcdir)/bench/kit/README.md $(srcdir)/LICENSE opscope-gpu-kit && \
	tar -czf $@.new opscope-gpu-kit && mv $@.new $@ && rm -rf opscope-gpu-kit

gpu-kit: opscope-gpu-kit.tar.gz

cuda-audit: opscope-audit ptxsim/libcuda.so.1
	NVDISASM="$(NVDISASM)" ./opscope-audit $(AUDIT_FLAGS)
else
gpu-kit cuda-audit:
	@echo "$@ needs the CUDA target, which this build was configured without" >&2; exit 3
endif

CLEANFILES += opscope-gpu-kit.tar.gz
.PHONY: gpu-kit cuda-audit
