/* Checks every entry against its checksum, and every winner against the oracle. */
#include <string.h>

#include "base/log.h"
#include "pipeline/cache_commands/commands.h"
#include "pipeline/cache_commands/verify_winner.h"

typedef struct {
    cache_command_t *self;
    json_t *problems, *outcomes;
    size_t done, standing; /* the second counts problems that were not removed */
} inspection_t;

static status_t note_problem(inspection_t *state, const cache_item_t *item, bool may_remove,
                             const char *what) {
    const bool removes = may_remove && state->self->options->removes_bad;
    state->standing += !removes;
    json_array_append_new(state->problems,
                          json_pack("{s:s, s:s, s:o, s:b}", "kind", entry_kind_name(item->kind),
                                    "key", item->key.hex, "problem", json_from_text(what),
                                    "removed", removes));
    return removes ? cache_remove(&state->self->cache, item->kind, item->key) : OK;
}

static status_t check_sums(inspection_t *state, size_t *whole) {
    const inventory_t *files = &state->self->files;
    SCOPED(buffer_free) buffer_t content = {0};
    for (const cache_item_t *item = files->items; item < files->items + files->count; item++) {
        const entry_state_t found =
            cache_inspect(&state->self->cache, item->kind, item->key, &content);
        *whole += found == ENTRY_VALID;
        if (found == ENTRY_DAMAGED)
            TRY(note_problem(state, item, true, "damaged"));
        else if (found != ENTRY_VALID)
            log_warning("%s/%s was not checked: %s", entry_kind_name(item->kind), item->key.hex,
                        found == ENTRY_TOO_NEW ? "a later version wrote it" : failure_message());
    }
    return OK;
}

static void count_outcome(inspection_t *state, const char *outcome) {
    json_t *count = json_object_get(state->outcomes, outcome);
    json_integer_set(count, json_integer_value(count) + 1);
}

static status_t check_winner(winner_verifier_t *tester, const stored_search_t *search,
                             void *context) {
    inspection_t *state = context;
    log_activity("verifying search %zu of %zu", ++state->done, state->self->searches.count);
    if (!search->is_result)
        return OK;
    candidate_t winner;
    TRY(stored_winner(search, &winner));
    if (!winner.name[0] && search->is_current)
        return note_problem(state, &search->item, true, "its winner is no kernel of its problem");
    if (!winner.name[0]) {
        count_outcome(state, "none");
        return OK;
    }
    SCOPED(library_plan_free) library_plan_t plan = {0};
    const status_t outcome = with_context(
        winner.name, verify_winner(tester, search->tuner, search->problem, &winner, &plan));
    if (outcome == OK)
        count_outcome(state, verified_on(&search->tuner->device));
    if (outcome != CHECK_FAILED)
        return outcome;
    /* With other tools or on another device, the fault may not be the search's. */
    const bool is_to_blame = search->is_current && strcmp(stored_search_text(search, "device"),
                                                          search->tuner->device.name) == 0;
    TRY(note_problem(state, &search->item, is_to_blame, failure_message()));
    return state->self->options->removes_bad ? evict_objects(search->tuner->tools, &plan) : OK;
}

status_t cache_command_verify(cache_command_t *self, json_t *report) {
    if (!self->searches.count && !filter_is_empty(&self->options->filter))
        return FAIL(BAD_INPUT, "%s has no such search; opscope-cache list gives those that it has",
                    self->cache.folder.text);
    if (!self->files.count)
        log_warning("%s has no entries, so nothing was checked", self->cache.folder.text);
    json_auto_t *problems = json_array();
    json_auto_t *outcomes =
        json_pack("{s:i, s:i, s:i, s:i}", "device", 0, "simulator", 0, "emulator", 0, "none", 0);
    inspection_t state = {self, problems, outcomes, 0, 0};
    size_t whole = 0;
    TRY(check_sums(&state, &whole));
    TRY(visit_stored_searches(&self->options->tuning, &self->searches, check_winner, &state));
    json_object_update_new(report, json_pack("{s:I, s:O, s:O}", "whole", (json_int_t)whole,
                                             "verified", outcomes, "problems", problems));
    if (!state.standing)
        return OK;
    return FAIL(CHECK_FAILED, "bad entries: %zu; %s", state.standing,
                self->options->removes_bad ? "they were made with other tools or on another "
                                             "device, so only opscope-cache prune KEY removes them"
                                           : "opscope-cache verify --remove takes them out");
}
