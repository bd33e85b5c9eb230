/* Cache entries, and all that their contents are parsed into.
 *
 * An input is a byte that says what it is, and then an entry's content, which is given a good
 * envelope under each key that is about to be looked up. Or else it is the whole file. */
#include <math.h>
#include <string.h>

#include "jit/cuda/object.h"
#include "pipeline/cache_commands/catalog.h"
#include "probes/select/choice_json.h"
#include "tests/fuzz/tuning.h"
#include "tuner/search/propose.h"
#include "tuner/search/search.h"
#include "tuner/search/winners.h"

enum { FOR_CUDA = 8 }; /* a bit of the first byte, above the reader's number */

static void put_entry(const tuner_t *run, entry_kind_t kind, digest_t key,
                      const buffer_t *content) {
    PROMISE(cache_write(run->tools->store, kind, key, content) == OK);
}

static void read_envelope(tuner_t *run, const buffer_t *file) {
    const digest_t key = {"00000000000000000000000000000000"};
    put_entry(run, CACHED_WARM_START, key, file);
    path_t name;
    PROMISE(path_printf(&name, "cache/%s/%s", entry_kind_name(CACHED_WARM_START), key.hex) == OK);
    put_file(name.text, file->data, file->size);
    json_decref(cache_get_json(run->tools->store, CACHED_WARM_START, key));

    enum { CHECKSUM_AT = 8, COVERED_AT = 40 };
    if (file->size < COVERED_AT)
        return;
    SCOPED(buffer_free) buffer_t mended = {0};
    buffer_append(&mended, file->data, CHECKSUM_AT);
    buffer_append(&mended, digest_of(file->data + COVERED_AT, file->size - COVERED_AT).hex,
                  COVERED_AT - CHECKSUM_AT);
    buffer_append(&mended, file->data + COVERED_AT, file->size - COVERED_AT);
    put_file(name.text, mended.data, mended.size);
    json_decref(cache_get_json(run->tools->store, CACHED_WARM_START, key));
}

static void search_release(search_t *state) {
    search_space_free(&state->space);
    record_free(&state->record);
    json_decref(state->warm_start_trials);
}

/* What a search does with earlier trials, short of running a kernel. */
static void choose_entrants(const tuner_t *run, search_t *state) {
    PROMISE(run->target->generator->search_space(&state->record.problem, FUZZED_BATCH,
                                                 &state->space) == OK);
    propose(state, find_candidate(state, record_finalist(&state->record, 0)));
    propose_warm_start(state, MAX_FINALISTS);
    propose_family_bests(state, 1);
    PROMISE(propose_by_surrogate(state, 1) == OK);
}

static void read_search(tuner_t *run, const buffer_t *content) {
    const problem_t subject = fuzzed_problem(run);
    SCOPED(search_release) search_t state = {0};
    record_load(run, &subject, FUZZED_BATCH, &state.record);
    const digest_t key = run->device.is_simulated ? state.record.any_device_key : state.record.key;
    put_entry(run, CACHED_SEARCH, key, content);
    record_free(&state.record);
    record_load(run, &subject, FUZZED_BATCH, &state.record);
    cache_remove(run->tools->store, CACHED_SEARCH, key);

    PROMISE(json_is_object(state.record.trials) && json_is_array(state.record.finalists));
    PROMISE(effort_name(state.record.completed));
    PROMISE(state.record.seconds >= 0 && state.record.reference_seconds >= 0);
    if (!json_object_size(state.record.trials))
        return;
    choose_entrants(run, &state);
    record_rescale(&state.record, 1.5);
    json_decref(trials_to_report(state.record.trials, true));
    record_keep_rejections(&state.record);
}

static void read_seeds(tuner_t *run, const buffer_t *content) {
    const problem_t subject = fuzzed_problem(run);
    SCOPED(search_release) search_t state = {0};
    const search_record_t *record = &state.record;
    record_load(run, &subject, FUZZED_BATCH, &state.record);
    put_entry(run, CACHED_WARM_START, record->previous_winner_key, content);
    put_entry(run, CACHED_WARM_START, record->format_family_key, content);
    put_entry(run, CACHED_WARM_START, record->similar_search_keys[SIMILAR_BUT_THREADS], content);
    effort_t of_kin;
    similarity_t kind;
    record_previous_winner(run, record);
    record_format_family_winner(run, record, &of_kin);
    PROMISE(effort_name(of_kin));
    state.warm_start_trials = record_similar_search_trials(run, record, &kind);
    if (json_object_size(state.warm_start_trials))
        choose_entrants(run, &state);
}

/* opscope-cache takes the problem itself from the entry, and generates its winner. */
static void read_listing(tuner_t *run, const buffer_t *content) {
    cache_item_t item = {.kind = CACHED_SEARCH, .key = digest_of("", 0)};
    put_entry(run, item.kind, item.key, content);
    SCOPED(search_catalog_free) search_catalog_t found = {0};
    PROMISE(search_catalog_read(run->tools->store, &(inventory_t){1, &item}, &(search_filter_t){0},
                                &found) == OK);
    if (!found.count)
        return;
    const stored_search_t *stored = found.items;
    json_auto_t *listed = stored_search_to_json(stored, true);
    PROMISE(listed);
    run->target = remembering(stored->target);
    run->arch = stored->problem.arch;
    candidate_t winner;
    SCOPED(generated_plan_free) generated_plan_t plan = {0};
    if (find_candidate_by_name(run, &stored->problem, stored->batch, stored->winner, &winner) ==
            OK &&
        winner.name[0])
        run->target->generator->emit(&stored->problem, &winner, run->templates, &plan);
}

static void replay(const problem_t *subject, const format_choice_t *chosen) {
    matrix_t weights;
    PROMISE(matrix_create(subject->n, subject->k, &weights) == OK);
    for (size_t i = 0; i < weights.rows * weights.cols; i++)
        weights.owned[i] = sinf((float)i);
    SCOPED(quant_source_free) quant_source_t from = {0};
    SCOPED(encoded_free) encoded_t tensor = {0};
    bool is_same;
    PROMISE(quant_source_create(weights, NULL, &from) == OK);
    PROMISE(choice_replay(&from, chosen, &tensor, &is_same) == OK);
    PROMISE(!tensor.part_count || same_storage(&tensor.format, &chosen->format));
}

static void read_choice(tuner_t *run, const buffer_t *content) {
    const digest_t key = digest_of("", 0);
    put_entry(run, CACHED_CHOICE, key, content);
    json_auto_t *members = cache_get_json(run->tools->store, CACHED_CHOICE, key);
    format_choice_t chosen;
    if (!members || !choice_from_json(members, &chosen))
        return;
    problem_t subject = fuzzed_problem(run);
    replay(&subject, &chosen);
    subject.format = chosen.format;
    subject.activations = chosen.activations;
    SCOPED(search_result_free) search_result_t result = {0};
    search_lookup_cached(run, &subject, FUZZED_BATCH, EFFORT_NONE, &result);
}

/* The other targets' objects go as they are to LLVM, the linker or the driver. */
static void read_cuda_object(tuner_t *run, const buffer_t *content) {
    (void)run;
    AUTO_FREE char *exact = malloc(content->size + 1); /* so that a read past its NUL shows */
    PROMISE(exact);
    memcpy(exact, buffer_text(content), content->size + 1);
    const buffer_t object = {.data = exact, .size = content->size};
    if (!cuda_object_is_valid(&object))
        return;
    const opscope_module module = cuda_object_module(&object);
    digest_with_text(digest_of(module.binary, module.binary_size), module.text);
    cuda_object_resources(&object, "kernel", &(kernel_resources_t){0});
}

void fuzz(const uint8_t *bytes, size_t size) {
    static void (*const readers[])(tuner_t *, const buffer_t *) = {
        read_envelope, read_search, read_seeds, read_listing, read_choice, read_cuda_object};
    input_t rest = {bytes, size};
    const unsigned options = take_byte(&rest);
    SCOPED(buffer_free) buffer_t content = {0};
    buffer_append(&content, rest.bytes, rest.size);
    cache_t store;
    PROMISE(cache_open("cache", &store) == OK);
    tuner_t run = idle_run(options & FOR_CUDA, &(toolchain_t){.store = &store});
    readers[options % FOR_CUDA % COUNT_OF(readers)](&run, &content);
}
