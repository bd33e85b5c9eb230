## make bench [GGML_DIR=PREFIX] [BENCH_FLAGS=...]; docs/performance.md gives the method.

EXTRA_LIBRARIES = libbench.a
libbench_a_SOURCES = bench/limits.c bench/lineup.c bench/lineup.h bench/main.c bench/openblas.c \
    bench/ours.c bench/ours_gpu.c bench/peers.c bench/side.h bench/study.c bench/study.h \
    bench/scaling.c bench/scaling.h bench/scaling_cliffs.c bench/scaling_threads.c bench/search.c
EXTRA_DIST += bench/ggml.c bench/no_ggml.c bench/memory.py
CLEANFILES += libbench.a opscope-bench

# Linked afresh each time, since GGML_DIR may have changed.
bench: libbench.a $(noinst_LIBRARIES)
	$(AM_V_GEN)if test -n "$(GGML_DIR)"; then \
	    set -- $(srcdir)/bench/ggml.c -isystem "$(GGML_DIR)/include" -L"$(GGML_DIR)/lib" \
	        -R"$(GGML_DIR)/lib" -lggml-cpu -lggml-base; \
	    if test -e "$(GGML_DIR)/lib/libggml-vulkan.so"; then set -- "$$@" -DGGML_HAS_VULKAN -lggml-vulkan; fi; \
	else set -- $(srcdir)/bench/no_ggml.c; fi; \
	$(LIBTOOL) --quiet --tag=CC --mode=link $(CC) $(AM_CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) \
	    -o opscope-bench "$$@" libbench.a $(GEN_LIBS)
	./opscope-bench $(BENCH_FLAGS)

clean-local:
	rm -rf bench-work

.PHONY: bench

include bench/kit/local.mk
