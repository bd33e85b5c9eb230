## make bench [GGML_DIR=...] [IK_LLAMA_DIR=...] [ONNXRUNTIME_DIR=...] [ONEDNN_DIR=...]
## [BENCH_FLAGS=...], and make bench-report; docs/reference/performance.md gives the method.

EXTRA_LIBRARIES = libbench.a
libbench_a_SOURCES = \
    bench/cases.c bench/comparison.c bench/comparison.h bench/implementation.h bench/limits.c bench/main.c \
    bench/openblas.c bench/opscope_cpu.c bench/opscope_gpu.c bench/peer_stubs.c \
    bench/peer_weights.c bench/peer_weights.h bench/peers.c bench/peers_cpu.c bench/peers_vulkan.c \
    bench/scaling.c bench/scaling.h bench/scaling_cliffs.c bench/scaling_threads.c bench/search.c \
    bench/study.c bench/study.h bench/timing.c bench/timing.h
EXTRA_DIST += bench/ggml.c bench/ik_llama.c bench/onednn.c bench/onnxruntime.c bench/peers.sh \
    bench/chart.py bench/gate.py bench/cells.py bench/targets.py \
    $(srcdir)/bench/quantization/*.py \
    bench/disturbance.py bench/growth.py bench/memory.py bench/report.py bench/results.py
CLEANFILES += libbench.a opscope-bench

# Linked afresh each time, since the peers' folders may have changed. Make exports those.
bench-program: libbench.a $(noinst_LIBRARIES)
	$(AM_V_GEN)peers="$(SHELL) $(srcdir)/bench/peers.sh" && sources=$$($$peers sources) && \
	$(LIBTOOL) --quiet --tag=CC --mode=link $(CC) $(AM_CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) \
	    -o opscope-bench $$($$peers flags) $$sources libbench.a $$($$peers libraries) $(GEN_LIBS) \
	    $(BLAS_LIBS)

# Only a whole run writes the docs, and from its own results alone.
bench: all bench-program
	@test -n "$$BENCH_FLAGS" || rm -rf bench-work/results
	./opscope-bench $(BENCH_FLAGS)
	@test -n "$$BENCH_FLAGS" || { ./opscope-bench --study formats && ./opscope-bench --study builtin; }
	@test -n "$$BENCH_FLAGS" || $(MAKE) $(AM_MAKEFLAGS) bench-report

bench-report:
	$(PYTHON) -B $(srcdir)/bench/report.py bench-work --write $(srcdir)/docs/reference

clean-local:
	rm -rf bench-work

.PHONY: bench bench-program bench-report

## make opscope-onnx-host, which docs/reference/onnxruntime-benchmark.md and the provider's tests run.

if WITH_ONNXRUNTIME
check_PROGRAMS += opscope-onnx-host
endif
opscope_onnx_host_SOURCES = bench/onnx_models/c_host.c
opscope_onnx_host_CPPFLAGS = $(AM_CPPFLAGS) -isystem '$(ONNXRUNTIME_HEADERS)'
# ASan cannot intercept the exceptions of a C++ library that a C program loads.
opscope_onnx_host_CFLAGS = $(LIBRARY_CFLAGS)
EXTRA_DIST += bench/prose.py $(srcdir)/bench/onnx_models/*.py

include bench/kit/local.mk
