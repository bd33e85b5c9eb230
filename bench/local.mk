## make bench [GGML_DIR=...] [IK_LLAMA_DIR=...] [ONNXRUNTIME_DIR=...] [BENCH_FLAGS=...], and
## make bench-report; docs/performance.md gives the method.

EXTRA_LIBRARIES = libbench.a
libbench_a_SOURCES = bench/absent.c bench/contest.c bench/contest.h bench/limits.c bench/lineup.c \
    bench/lineup.h bench/main.c bench/openblas.c bench/ours.c bench/ours_gpu.c bench/peers.c \
    bench/peers_cpu.c bench/peers_vulkan.c bench/scaling.c bench/scaling.h bench/scaling_cliffs.c \
    bench/scaling_threads.c bench/search.c bench/side.h bench/study.c bench/study.h
EXTRA_DIST += bench/ggml.c bench/ik_llama.c bench/onnxruntime.c bench/peers.sh bench/memory.py
CLEANFILES += libbench.a opscope-bench

# Linked afresh each time, since the peers' folders may have changed. Make exports those.
bench-program: libbench.a $(noinst_LIBRARIES)
	$(AM_V_GEN)peers="$(SHELL) $(srcdir)/bench/peers.sh" && sources=$$($$peers sources) && \
	$(LIBTOOL) --quiet --tag=CC --mode=link $(CC) $(AM_CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) \
	    -o opscope-bench $$($$peers flags) $$sources libbench.a $$($$peers libraries) $(GEN_LIBS)

bench: bench-program
	./opscope-bench $(BENCH_FLAGS)

clean-local:
	rm -rf bench-work

.PHONY: bench bench-program

include bench/kit/local.mk
