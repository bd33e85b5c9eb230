## The built-in kernel library, which opscope-builtin generates and verifies from builtin/tiles.json.

EXTRA_DIST += builtin/tiles.json builtin/opscope-builtin.pc.in

if !CROSS_COMPILING
noinst_PROGRAMS = opscope-builtin
opscope_builtin_SOURCES = \
    builtin/generate.c builtin/generate.h builtin/main.c builtin/tiles.c builtin/tiles.h \
    builtin/tune.c builtin/tune.h
opscope_builtin_LDADD = $(GEN_LIBS)

# Compiled kernels are kept here, so that a rebuild compiles only those that changed.
BUILTIN_CACHE = builtin-cache
RUN_BUILTIN = ./opscope-builtin --cache-dir "$(BUILTIN_CACHE)"

builtin_archive = builtin-kernels/lib/libopscope-builtin.a
$(builtin_archive): opscope-builtin builtin/tiles.json
	$(AM_V_GEN)$(RUN_BUILTIN) -o builtin-kernels $(srcdir)/builtin/tiles.json && touch $@
builtin-kernels/lib/libopscope-builtin.so builtin-kernels/include/opscope-builtin.h: $(builtin_archive)

opscope-builtin.pc: builtin/opscope-builtin.pc.in Makefile
	$(AM_V_GEN)$(FILL_PC) $(srcdir)/builtin/opscope-builtin.pc.in > $@

builtinexecdir = $(libdir)
builtinexec_DATA = $(builtin_archive) builtin-kernels/lib/libopscope-builtin.so
nodist_include_HEADERS = builtin-kernels/include/opscope-builtin.h
pkgconfig_DATA += opscope-builtin.pc
CLEANFILES += opscope-builtin.pc

## make tiles [TILES_FLAGS='--arch avx2']: tunes the table on this CPU, and rewrites it.
tiles: opscope-builtin
	$(RUN_BUILTIN) --tune $(TILES_FLAGS) $(srcdir)/builtin/tiles.json
endif
.PHONY: tiles

mostlyclean-local:
	rm -rf builtin-kernels builtin-cache
