## make opscope-bandwidth, which the benchmark of whole models runs; see
## docs/reference/llama-cpp-benchmark.md.

check_PROGRAMS += opscope-bandwidth
opscope_bandwidth_SOURCES = bench/llama/bandwidth.c
opscope_bandwidth_LDADD = $(RUN_LIBS)

EXTRA_DIST += $(srcdir)/bench/llama/*.py
