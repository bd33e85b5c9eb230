## What the plug-ins and the Python package share. packing.c and block_codes.c also need libpack.a
## and libpacking.a.

if !CROSS_COMPILING
noinst_LIBRARIES += libintegrations.a
endif
libintegrations_a_SOURCES = \
    integrations/attention.c integrations/attention.h integrations/block_codes.c integrations/block_codes.h \
    integrations/libraries.c integrations/libraries.h integrations/packing.c integrations/packing.h \
    integrations/pages.c integrations/pages.h libpack/packer.h
libintegrations_a_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/runtime
libintegrations_a_CFLAGS = $(libpacking_a_CFLAGS) -ffp-contract=fast

include integrations/ggml/local.mk
include integrations/onnxruntime/local.mk
