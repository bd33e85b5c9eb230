/* What a fuzz target provides. docs/reference/limits.md says how to run one. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stddef.h>
#include <stdint.h>

/* Gives one input to the parser. A crash, a leak, a sanitizer's report, a broken promise and a hang
 * are faults. The current folder is a scratch one. */
void fuzz(const uint8_t *bytes, size_t size);

#define PROMISE(condition) ((condition) ? (void)0 : break_promise(__FILE__, __LINE__, #condition))
_Noreturn void break_promise(const char *file, int line, const char *condition);

#endif
