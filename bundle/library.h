/* Writes a kernel library, with everything that a program needs to link it.
 *
 *     include/  opscope.h, opscope_table.h, opscope_pack.h, opscope-NAME.h
 *     lib/      libopscope-NAME, libopscope and libopscope-pack, as .a and .so; pkgconfig/, cmake/
 *     src/      the kernels' sources, and their table as C
 *
 * A library for another family than the host's has src/libopscope.c in place of libopscope, and no
 * libopscope-pack. */
#ifndef BUNDLE_LIBRARY_H
#define BUNDLE_LIBRARY_H

#include "bundle/staging.h"
#include "cache/objects.h"

enum { MAX_LIBRARY_NAME_LENGTH = 72 }; /* its symbol may be twice as long, and is a short_name */

/* Names hold letters, digits, '_', '-' and '.', and so are safe in every file that they enter. */
status_t library_name_check(const char *name);
/* A stem that is no such name is made into one, with a hash that keeps it apart from others. */
short_name_t library_name_from(const char *stem);

/* The symbol that a library of that name exports. */
short_name_t library_symbol(const char *name);

/* A digest of what a library takes from this program besides its kernels: the runtime, headers and
 * build files. */
digest_t library_support_digest(void);

/* UNAVAILABLE if a program that library_write() runs is missing or broken. `first_arch` is that of
 * the library's first plan. */
status_t library_require_programs(const architecture_t *first_arch);

/* `tools` is indexed by opscope_target, and has those that the plans are for. CPU plans must be of
 * one family. */
status_t library_write(const staging_t *staging, const char *name, const kernel_library_t *library,
                       toolchain_t *tools);

#endif
