/* Builds stored searches' winners again and verifies them, with no weights at hand. */
#ifndef PIPELINE_CACHE_COMMANDS_ASSAY_H
#define PIPELINE_CACHE_COMMANDS_ASSAY_H

#include "pipeline/cache_commands/catalog.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    workshop shop;
    examination exam;
    short_name examined; /* the signature and I/O type that it is for */
} assay;

/* Sets up for the architectures that the searches are of, and fills in each search's `run`,
 * `is_current` and `is_own`. One workshop serves one family of CPUs; the GPUs go with it if
 * `with_gpus` is set. The options' targets and architectures are not used. */
status assay_open(const workshop_options *options, search_catalog *searches,
                  const cpu_family *family, bool with_gpus, assay *out);
void assay_close(assay *subject);

/* Opens an assay for each family in turn, and visits the searches that it serves. */
typedef status search_visitor(assay *tester, const stored_search *search, void *context);
status assay_each(const workshop_options *options, search_catalog *searches, search_visitor *visit,
                  void *context);

/* Leaves `out` with no name if today's generator has no such kernel. */
status stored_winner(const stored_search *search, candidate *out);

/* CHECK_FAILED if the kernel is wrong. The plan is the caller's to free either way. */
status assay_build(assay *tester, tuning *run, problem subject, const candidate *point,
                   library_plan *out);

#endif
