## What the plug-ins and the Python package share.

if !CROSS_COMPILING
noinst_LIBRARIES += libintegrations.a
endif
libintegrations_a_SOURCES = \
    integrations/attention.c integrations/attention.h integrations/libraries.c integrations/libraries.h
libintegrations_a_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/runtime
libintegrations_a_CFLAGS = $(libpacking_a_CFLAGS) -ffp-contract=fast

include integrations/ggml/local.mk
