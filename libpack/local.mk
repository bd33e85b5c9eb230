## libopscope-pack. What it shares with the programs is libpacking.a, whose objects are compiled once
## and also go into libtools.a. Its own objects are merged with what they call there, so that every
## other symbol can be made local. libtool cannot do that, so the libraries have rules of their own.

noinst_LIBRARIES += libpacking.a libpack.a
libpacking_a_CFLAGS = $(LIBRARY_CFLAGS) -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections
if WITH_SANITIZERS
libtools_a_SOURCES += $(libpacking_a_SOURCES)
else
libtools_a_LIBADD = $(libpacking_a_OBJECTS)
endif

libpack_a_SOURCES = \
    libpack/calls.c libpack/calls.h libpack/codes.c libpack/floats.c libpack/ggml.c \
    libpack/matrix.c libpack/matrix.h libpack/packer.c libpack/sources.h \
    runtime/checksum.c
libpack_a_CFLAGS = $(libpacking_a_CFLAGS)
libpack_a_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/runtime

OBJCOPY = objcopy
pack_calls = opscope_pack_create opscope_pack_destroy opscope_pack_floats opscope_pack_codes \
    opscope_pack_finish opscope_ggml_storage opscope_packed_size opscope_matrix_from_ggml \
    opscope_matrix_from_floats opscope_matrix_from_codes opscope_matrix_to_ggml opscope_matrix_rows

opscope-pack.o: libpack.a libpacking.a
	$(AM_V_GEN)$(CC) -r -nostdlib -fno-lto -Wl,--gc-sections,--force-group-allocation \
	    $$(printf ' -u %s' $(pack_calls)) -o $@.new \
	    -Wl,--start-group libpack.a libpacking.a -Wl,--end-group && \
	$(OBJCOPY) $$(printf ' -G %s' $(pack_calls)) -R '.gnu.lto_*' -R '.gnu.debuglto_*' $@.new && \
	mv $@.new $@

libopscope-pack.a: opscope-pack.o
	$(AM_V_AR)rm -f $@ && $(AR) rcsD $@ opscope-pack.o

# libopscope is beside it, wherever that is.
libopscope-pack.so.0: opscope-pack.o libopscope.la
	$(AM_V_CCLD)$(CC) $(CFLAGS) $(LDFLAGS) -shared -pthread -Wl,-soname,$@,--no-undefined \
	    -Wl,-rpath,'$$ORIGIN' -o $@ opscope-pack.o .libs/libopscope.so -lm

opscope-pack.pc: libpack/opscope-pack.pc.in Makefile
	$(AM_V_GEN)$(FILL_PC) $(srcdir)/libpack/opscope-pack.pc.in > $@

include_HEADERS += libpack/opscope_pack.h
pkgconfig_DATA += opscope-pack.pc
packexecdir = $(libdir)
packexec_DATA = libopscope-pack.a libopscope-pack.so.0
EXTRA_DIST += libpack/opscope-pack.pc.in
CLEANFILES += opscope-pack.o opscope-pack.pc $(packexec_DATA)

install-exec-hook:
	ln -sf libopscope-pack.so.0 "$(DESTDIR)$(libdir)/libopscope-pack.so"
uninstall-hook:
	rm -f "$(DESTDIR)$(libdir)/libopscope-pack.so"
