/* Checks every entry against its checksum, and every winner against the oracle. */
#include <string.h>

#include "base/log.h"
#include "pipeline/cache_commands/commands.h"
#include "pipeline/cache_commands/verify_winner.h"

typedef struct {
    cache_command_t *command;
    json_t *problems, *outcomes;
    size_t done, remaining_problems; /* the second counts problems that were not removed */
} cache_check_t;

static status_t record_problem(cache_check_t *check, const cache_item_t *item, bool may_remove,
                               const char *description) {
    const bool removes = may_remove && check->command->options->removes_bad;
    check->remaining_problems += !removes;
    json_array_append_new(check->problems,
                          json_pack("{s:s, s:s, s:o, s:b}", "kind", entry_kind_name(item->kind),
                                    "key", item->key.hex, "problem", json_from_text(description),
                                    "removed", removes));
    return removes ? cache_remove(&check->command->cache, item->kind, item->key) : OK;
}

static status_t check_sums(cache_check_t *check, size_t *whole) {
    const inventory_t *files = &check->command->files;
    SCOPED(buffer_free) buffer_t content = {0};
    for (const cache_item_t *item = files->items; item < files->items + files->count; item++) {
        const entry_state_t entry_state =
            cache_inspect(&check->command->cache, item->kind, item->key, &content);
        *whole += entry_state == ENTRY_VALID;
        if (entry_state == ENTRY_DAMAGED)
            TRY(record_problem(check, item, true, "damaged"));
        else if (entry_state != ENTRY_VALID)
            log_warning("%s/%s was not checked: %s", entry_kind_name(item->kind), item->key.hex,
                        entry_state == ENTRY_TOO_NEW ? "a later version wrote it"
                                                     : failure_message());
    }
    return OK;
}

static void count_outcome(cache_check_t *check, const char *outcome) {
    json_t *count = json_object_get(check->outcomes, outcome);
    json_integer_set(count, json_integer_value(count) + 1);
}

static status_t check_winner(winner_verifier_t *verifier, const stored_search_t *search,
                             void *context) {
    cache_check_t *check = context;
    log_activity("verifying search %zu of %zu", ++check->done, check->command->searches.count);
    if (!search->is_result)
        return OK;
    candidate_t winner;
    TRY(stored_winner(search, &winner));
    if (!winner.name[0] && search->is_current)
        return record_problem(check, &search->item, true, "its winner is no kernel of its problem");
    if (!winner.name[0]) {
        count_outcome(check, "none");
        return OK;
    }
    SCOPED(library_plan_free) library_plan_t plan = {0};
    const status_t outcome = with_context(
        winner.name, verify_winner(verifier, search->tuner, search->problem, &winner, &plan));
    if (outcome == OK)
        count_outcome(check, verified_on(&search->tuner->device));
    if (outcome != CHECK_FAILED)
        return outcome;
    /* With other tools or on another device, the fault may not be the search's. */
    const bool is_to_blame = search->is_current && strcmp(stored_search_text(search, "device"),
                                                          search->tuner->device.name) == 0;
    TRY(record_problem(check, &search->item, is_to_blame, failure_message()));
    return check->command->options->removes_bad ? evict_objects(search->tuner->tools, &plan) : OK;
}

status_t cache_command_verify(cache_command_t *command, json_t *report) {
    if (!command->searches.count && !filter_is_empty(&command->options->filter))
        return FAIL(BAD_INPUT, "%s has no such search; opscope-cache list gives those that it has",
                    command->cache.folder.text);
    if (!command->files.count)
        log_warning("%s has no entries, so nothing was checked", command->cache.folder.text);
    json_auto_t *problems = json_array();
    json_auto_t *outcomes =
        json_pack("{s:i, s:i, s:i, s:i}", "device", 0, "simulator", 0, "emulator", 0, "none", 0);
    cache_check_t check = {command, problems, outcomes, 0, 0};
    size_t whole = 0;
    TRY(check_sums(&check, &whole));
    TRY(visit_stored_searches(&command->options->tuning, &command->searches, check_winner, &check));
    json_object_update_new(report, json_pack("{s:I, s:O, s:O}", "whole", (json_int_t)whole,
                                             "verified", outcomes, "problems", problems));
    if (!check.remaining_problems)
        return OK;
    return FAIL(CHECK_FAILED, "bad entries: %zu; %s", check.remaining_problems,
                command->options->removes_bad
                    ? "they were made with other tools or on another "
                      "device, so only opscope-cache prune KEY removes them"
                    : "opscope-cache verify --remove takes them out");
}
