## libggml-opscope.so, the plug-in for llama.cpp. It is one file with no version in its name, and
## holds the static libraries, so it has a link rule of its own.

EXTRA_DIST += integrations/ggml/describe-source.sh integrations/ggml/exports.map
CLEANFILES += ggml-source.h libggml-opscope.so

if WITH_GGML
noinst_LIBRARIES += libplugin.a
pluginexecdir = $(libdir)
pluginexec_DATA = libggml-opscope.so
endif

libplugin_a_SOURCES = \
    integrations/ggml/attention.c integrations/ggml/attention.h integrations/ggml/threads.h \
    integrations/ggml/buffer.c integrations/ggml/buffer.h integrations/ggml/hooks.cc \
    integrations/ggml/hooks.h integrations/ggml/host.c integrations/ggml/host.h \
    integrations/ggml/kernels.c integrations/ggml/kernels.h integrations/ggml/nodes.c \
    integrations/ggml/nodes.h \
    integrations/ggml/plugin.c integrations/ggml/product.c integrations/ggml/product.h \
    integrations/ggml/summary.c integrations/ggml/summary.h integrations/ggml/weight.c \
    integrations/ggml/weight.h
libplugin_a_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/runtime -Ibuiltin-kernels/include \
    -isystem '$(GGML_SOURCE)/include' -isystem '$(GGML_SOURCE)/src' -isystem '$(GGML_SOURCE)/src/ggml-cpu'
# Unoptimized builds keep the unused functions of ggml's headers, which call ggml. The link drops them.
plugin_flags = -fPIC -fvisibility=hidden -ffunction-sections
libplugin_a_CFLAGS = $(LIBRARY_CFLAGS) $(plugin_flags)
libplugin_a_CXXFLAGS = $(AM_CXXFLAGS) $(LIBRARY_SANITIZERS) $(plugin_flags) -fno-rtti

plugin_libraries = libintegrations.a libopscope-pack.a $(builtin_archive)

$(libplugin_a_OBJECTS): ggml-source.h $(builtin_archive)

# The source tree may have moved to another commit since the last build.
ggml-source.h: check-ggml-source
	@$(SHELL) $(srcdir)/integrations/ggml/describe-source.sh '$(GGML_SOURCE)' > $@.new && \
	if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
check-ggml-source:

# ggml keeps pointers into it, so it must stay loaded.
libggml-opscope.so: $(libplugin_a_OBJECTS) $(plugin_libraries) libopscope.la integrations/ggml/exports.map
	$(AM_V_CXXLD)$(CXX) $(CXXFLAGS) $(LDFLAGS) -shared -pthread -o $@ \
	    -Wl,-soname,$@,--no-undefined,--as-needed,--gc-sections,-z,nodelete \
	    -Wl,--version-script,$(srcdir)/integrations/ggml/exports.map \
	    $(libplugin_a_OBJECTS) $(plugin_libraries) .libs/libopscope.a -lm
