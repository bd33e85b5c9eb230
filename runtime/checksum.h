/* The runtime's hashes, which guard against accidents and not attackers. */
#ifndef RUNTIME_CHECKSUM_H
#define RUNTIME_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

uint64_t opscope_checksum(const void *bytes, size_t size);

/* 128 bits in hexadecimal, as a manifest has them. */
enum { DIGEST_DIGITS = 32 };
void opscope_digest(const void *bytes, size_t size, char hex[DIGEST_DIGITS + 1]);

#endif
