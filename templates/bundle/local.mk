## What every kernel library is given, which the programs carry inside them.

bundle_templates = \
    templates/bundle/cmake.in templates/bundle/header.in templates/bundle/notice.in \
    templates/bundle/pkg-config.in
EXTRA_DIST += $(bundle_templates)

XXHASH_FOLDER = "$$($(PKG_CONFIG) --variable=includedir libxxhash)"
# An at sign is spelled in two parts here, or configure would look for a variable.
NAME = @""NAME@
embedded_bundle.c: libopscope.la $(bundle_templates) $(include_HEADERS) scripts/embed.sh \
    scripts/amalgamate.sh
	$(AM_V_GEN)cp .libs/libopscope.a embedded.a && $(STRIP) -D --strip-debug embedded.a && \
	$(STRIP) --strip-unneeded -o embedded.so .libs/libopscope.so && \
	$(SHELL) $(srcdir)/scripts/amalgamate.sh $(srcdir) $(XXHASH_FOLDER)/xxhash.h $(runtime_sources) \
	    > embedded.c && { \
	    $(EMBED) embedded_runtime_source src/libopscope.c=embedded.c && \
	    $(EMBED) embedded_runtime lib/libopscope.a=embedded.a \
	        lib/libopscope.so=embedded.so lib/libopscope.so.0=embedded.so && \
	    $(EMBED) embedded_headers include/opscope.h=$(srcdir)/runtime/opscope.h \
	        include/opscope_table.h=$(srcdir)/runtime/opscope_table.h && \
	    $(EMBED) embedded_bundle_templates NOTICE=$(srcdir)/templates/bundle/notice.in \
	        include/opscope-$(NAME).h=$(srcdir)/templates/bundle/header.in \
	        lib/pkgconfig/opscope-$(NAME).pc=$(srcdir)/templates/bundle/pkg-config.in \
	        lib/cmake/opscope-$(NAME)/opscope-$(NAME)Config.cmake=$(srcdir)/templates/bundle/cmake.in; \
	} > $@.new && mv $@.new $@ && rm embedded.a embedded.so embedded.c
