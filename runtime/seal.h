/* A shared library's seal: an ELF note with checksums of the library itself, so that damage shows
 * before the loader reads any of it. The note is linked in blank, and filled in when a bundle is
 * written. A library that a user links from a bundle's sources keeps it blank. */
#ifndef RUNTIME_SEAL_H
#define RUNTIME_SEAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For a top-level __asm__. seal.c describes the fields. */
#define BLANK_SEAL_ASSEMBLY                                                                   \
    ".pushsection .note.opscope,\"a\",%note; .balign 4; .long 8, 24, 1; .asciz \"opscope\"; " \
    ".fill 24, 1, 0x2d; .popsection"

typedef enum { SEAL_ABSENT, SEAL_BLANK, SEAL_INTACT, SEAL_BROKEN } seal_state_t;

/* A file that is no whole ELF library is SEAL_BROKEN, with a seal or without. Any change breaks a
 * seal, except stripping. The seal's fields are left zeroed. */
seal_state_t opscope_seal_check(uint8_t *bytes, size_t size);

/* False if the bytes are no ELF library with a seal. */
bool opscope_seal_fill(uint8_t *bytes, size_t size);

#endif
