## What every kernel library is given, which the programs carry inside them.

bundle_templates = \
    templates/bundle/cmake.in templates/bundle/header.in templates/bundle/notice.in \
    templates/bundle/pkg-config.in templates/bundle/pack-cmake.in \
    templates/bundle/pack-pkg-config.in templates/bundle/pack-script.in
EXTRA_DIST += $(bundle_templates)

XXHASH_FOLDER = "$$($(PKG_CONFIG) --variable=includedir libxxhash)"
# An at sign is spelled in two parts here, or configure would look for a variable.
NAME = @""NAME@
# A build id is a digest of the debug information too, and so of the folder that was built in. Taking it
# from beside the runtime's seal leaves a program header that the next strip rewrites, which would
# break the seal. So the runtime is stripped twice.
STRIP_SHARED = $(STRIP) --strip-unneeded -R .note.gnu.build-id
embedded_bundle.c: libopscope.la $(packexec_DATA) $(bundle_templates) $(include_HEADERS) \
    scripts/embed.sh scripts/amalgamate.sh
	$(AM_V_GEN)$(STRIP) -D --strip-debug -o embedded.a .libs/libopscope.a && \
	$(STRIP) -D --strip-unneeded -o embedded-pack.a libopscope-pack.a && \
	$(STRIP_SHARED) -o embedded.so .libs/libopscope.so && $(STRIP_SHARED) embedded.so && \
	$(STRIP_SHARED) -o embedded-pack.so libopscope-pack.so.0 && \
	$(SHELL) $(srcdir)/scripts/amalgamate.sh $(srcdir) $(XXHASH_FOLDER)/xxhash.h $(runtime_sources) \
	    > embedded.c && { \
	    $(EMBED) embedded_runtime_source src/libopscope.c=embedded.c && \
	    $(EMBED) embedded_runtime lib/libopscope.a=embedded.a \
	        lib/libopscope.so=embedded.so lib/libopscope.so.0=embedded.so \
	        lib/libopscope-pack.a=embedded-pack.a lib/libopscope-pack.so.0=embedded-pack.so \
	        lib/libopscope-pack.so=$(srcdir)/templates/bundle/pack-script.in \
	        include/opscope_pack.h=$(srcdir)/libpack/opscope_pack.h && \
	    $(EMBED) embedded_packer_templates \
	        lib/pkgconfig/opscope-pack.pc=$(srcdir)/templates/bundle/pack-pkg-config.in \
	        lib/cmake/opscope-pack/opscope-packConfig.cmake=$(srcdir)/templates/bundle/pack-cmake.in && \
	    $(EMBED) embedded_headers include/opscope.h=$(srcdir)/runtime/opscope.h \
	        include/opscope_table.h=$(srcdir)/runtime/opscope_table.h && \
	    $(EMBED) embedded_bundle_templates NOTICE=$(srcdir)/templates/bundle/notice.in \
	        include/opscope-$(NAME).h=$(srcdir)/templates/bundle/header.in \
	        lib/pkgconfig/opscope-$(NAME).pc=$(srcdir)/templates/bundle/pkg-config.in \
	        lib/cmake/opscope-$(NAME)/opscope-$(NAME)Config.cmake=$(srcdir)/templates/bundle/cmake.in; \
	} > $@.new && mv $@.new $@ && rm embedded.a embedded.so embedded-pack.a embedded-pack.so embedded.c
