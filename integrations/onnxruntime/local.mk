## libopscope-onnxruntime.so, the execution provider. Like the plug-in for llama.cpp, it is one file
## with no version in its name, and holds the static libraries.

EXTRA_DIST += integrations/onnxruntime/exports.map
CLEANFILES += libopscope-onnxruntime.so

if WITH_ONNXRUNTIME
noinst_LIBRARIES += libprovider.a
providerexecdir = $(libdir)
providerexec_DATA = libopscope-onnxruntime.so
endif

libprovider_a_SOURCES = \
    integrations/onnxruntime/factory.c \
    integrations/onnxruntime/graph.c integrations/onnxruntime/graph.h \
    integrations/onnxruntime/host.c integrations/onnxruntime/host.h \
    integrations/onnxruntime/layer.c integrations/onnxruntime/layer.h \
    integrations/onnxruntime/options.c integrations/onnxruntime/options.h \
    integrations/onnxruntime/product.c integrations/onnxruntime/product.h \
    integrations/onnxruntime/provider.c integrations/onnxruntime/provider.h \
    integrations/onnxruntime/summary.c integrations/onnxruntime/summary.h \
    integrations/onnxruntime/weights.c integrations/onnxruntime/weights.h
libprovider_a_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/runtime -isystem '$(ONNXRUNTIME_HEADERS)'
libprovider_a_CFLAGS = $(libpacking_a_CFLAGS)

provider_libraries = libintegrations.a libpack.a libpacking.a $(builtin_archive)

libopscope-onnxruntime.so: $(libprovider_a_OBJECTS) $(provider_libraries) libopscope.la \
    integrations/onnxruntime/exports.map
	$(AM_V_CCLD)$(CC) $(CFLAGS) $(LDFLAGS) -shared -pthread -o $@ \
	    -Wl,-soname,$@,--no-undefined,--as-needed,--gc-sections \
	    -Wl,--version-script,$(srcdir)/integrations/onnxruntime/exports.map \
	    $(libprovider_a_OBJECTS) $(provider_libraries) .libs/libopscope.a -lm
