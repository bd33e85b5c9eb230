/* Builds stored searches' winners again and verifies them, with no weights at hand. */
#ifndef PIPELINE_CACHE_COMMANDS_VERIFY_WINNER_H
#define PIPELINE_CACHE_COMMANDS_VERIFY_WINNER_H

#include "pipeline/cache_commands/catalog.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    tuning_context_t context;
    test_fixture_t fixture;
    short_name_t fixture_key; /* the signature and I/O type that it is for */
} winner_verifier_t;

/* Sets up for the searches' architectures, and fills in each search's `tuner`, `is_current` and
 * `is_from_this_device`. One verifier serves one family of CPUs, and the GPUs too if `with_gpus` is
 * set. The options' targets and architectures are not used. */
status_t winner_verifier_open(const tuning_options_t *options, search_catalog_t *searches,
                              const cpu_family_t *family, bool with_gpus, winner_verifier_t *out);
void winner_verifier_close(winner_verifier_t *verifier);

/* Opens a verifier for each CPU family in turn, and visits the searches that it serves. */
typedef status_t search_visitor_t(winner_verifier_t *verifier, const stored_search_t *search,
                                  void *context);
status_t visit_stored_searches(const tuning_options_t *options, search_catalog_t *searches,
                               search_visitor_t *visit, void *context);

/* Leaves `out` with no name if today's generator has no such kernel. */
status_t stored_winner(const stored_search_t *search, candidate_t *out);

/* CHECK_FAILED if the kernel is wrong. The plan is the caller's to free either way. */
status_t verify_winner(winner_verifier_t *verifier, tuner_t *tuner, problem_t problem,
                       const candidate_t *candidate, library_plan_t *out);

#endif
