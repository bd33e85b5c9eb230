/* The table of tiles, which says what the built-in library holds. It is a JSON object like this:
 *
 *     {"panels2 int4-g32 *x* int8": {"avx2": {"1": "1x32-m16", "4": "4x16-m16", ...}, ...}, ...}
 *
 * Each key is the signature of open plans. Under it, an architecture names a kernel for each batch
 * size. One that names none takes its base's, or else the cost model's choice. With
 * "16-bit-io": true, the same kernels are also made for X and Y of f16 and of bf16. */
#ifndef BUILTIN_TILES_H
#define BUILTIN_TILES_H

#include "tuner/search/tuner.h"

enum { BUILTIN_BATCHES = 4 };

/* Generation, a few sequences or drafted tokens, many of them or an expert's share, and prompts. */
extern const size_t builtin_batches[BUILTIN_BATCHES];

status_t tiles_read(const char *path, json_t **tiles);
status_t tiles_write(const char *path, const json_t *tiles);

/* The open problem of one of the table's keys, to be tried at N x K. */
status_t builtin_problem(const char *signature, const architecture_t *arch, size_t n, size_t k,
                         problem_t *out);

/* `entry` is what the table has under the problem's signature. */
status_t tiles_get(const json_t *entry, const problem_t *problem, size_t batch, candidate_t *out);
bool tiles_have_16_bit_io(const json_t *entry);
status_t tiles_set(json_t *entry, const architecture_t *arch, size_t batch, const char *kernel);

#endif
