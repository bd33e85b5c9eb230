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

static void put_entry(const tuner_t *tuner, entry_kind_t kind, digest_t key,
                      const buffer_t *content) {
    PROMISE(cache_write(tuner->tools->store, kind, key, content) == OK);
}

static void read_envelope(tuner_t *tuner, const buffer_t *file) {
    const digest_t key = {"00000000000000000000000000000000"};
    put_entry(tuner, CACHED_WARM_START, key, file);
    path_t name;
    PROMISE(path_printf(&name, "cache/%s/%s", entry_kind_name(CACHED_WARM_START), key.hex) == OK);
    put_file(name.text, file->data, file->size);
    json_decref(cache_get_json(tuner->tools->store, CACHED_WARM_START, key));

    enum { CHECKSUM_AT = 8, COVERED_AT = 40 };
    if (file->size < COVERED_AT)
        return;
    SCOPED(buffer_free) buffer_t mended = {0};
    buffer_append(&mended, file->data, CHECKSUM_AT);
    buffer_append(&mended, digest_of(file->data + COVERED_AT, file->size - COVERED_AT).hex,
                  COVERED_AT - CHECKSUM_AT);
    buffer_append(&mended, file->data + COVERED_AT, file->size - COVERED_AT);
    put_file(name.text, mended.data, mended.size);
    json_decref(cache_get_json(tuner->tools->store, CACHED_WARM_START, key));
}

static void search_release(search_t *search) {
    search_space_free(&search->space);
    record_free(&search->record);
    json_decref(search->warm_start_trials);
}

/* What a search does with earlier trials, short of running a kernel. */
static void choose_trials(const tuner_t *tuner, search_t *search) {
    PROMISE(tuner->target->generator->search_space(&search->record.problem, FUZZED_BATCH,
                                                   &search->space) == OK);
    propose(search, find_candidate(search, record_finalist(&search->record, 0)));
    propose_warm_start(search, MAX_FINALISTS);
    propose_family_bests(search, 1);
    PROMISE(propose_by_surrogate(search, 1) == OK);
}

static void read_search(tuner_t *tuner, const buffer_t *content) {
    const problem_t problem = fuzzed_problem(tuner);
    SCOPED(search_release) search_t search = {0};
    record_load(tuner, &problem, FUZZED_BATCH, &search.record);
    const digest_t key =
        tuner->device.is_simulated ? search.record.any_device_key : search.record.key;
    put_entry(tuner, CACHED_SEARCH, key, content);
    record_free(&search.record);
    record_load(tuner, &problem, FUZZED_BATCH, &search.record);
    cache_remove(tuner->tools->store, CACHED_SEARCH, key);

    PROMISE(json_is_object(search.record.trials) && json_is_array(search.record.finalists));
    PROMISE(effort_name(search.record.completed));
    PROMISE(search.record.seconds >= 0 && search.record.reference_seconds >= 0);
    if (!json_object_size(search.record.trials))
        return;
    choose_trials(tuner, &search);
    record_rescale(&search.record, 1.5);
    json_decref(trials_to_report(search.record.trials, true));
    record_keep_rejections(&search.record);
}

static void read_warm_starts(tuner_t *tuner, const buffer_t *content) {
    const problem_t problem = fuzzed_problem(tuner);
    SCOPED(search_release) search_t search = {0};
    const search_record_t *record = &search.record;
    record_load(tuner, &problem, FUZZED_BATCH, &search.record);
    put_entry(tuner, CACHED_WARM_START, record->previous_winner_key, content);
    put_entry(tuner, CACHED_WARM_START, record->format_family_key, content);
    put_entry(tuner, CACHED_WARM_START, record->similar_search_keys[SIMILAR_BUT_THREADS], content);
    effort_t of_format_family;
    similarity_t kind;
    record_previous_winner(tuner, record);
    record_format_family_winner(tuner, record, &of_format_family);
    PROMISE(effort_name(of_format_family));
    search.warm_start_trials = record_similar_search_trials(tuner, record, &kind);
    if (json_object_size(search.warm_start_trials))
        choose_trials(tuner, &search);
}

/* opscope-cache takes the problem itself from the entry, and generates its winner. */
static void read_listing(tuner_t *tuner, const buffer_t *content) {
    cache_item_t item = {.kind = CACHED_SEARCH, .key = digest_of("", 0)};
    put_entry(tuner, item.kind, item.key, content);
    SCOPED(search_catalog_free) search_catalog_t catalog = {0};
    PROMISE(search_catalog_read(tuner->tools->store, &(inventory_t){1, &item},
                                &(search_filter_t){0}, &catalog) == OK);
    if (!catalog.count)
        return;
    const stored_search_t *stored = catalog.items;
    json_auto_t *listed = stored_search_to_json(stored, true);
    PROMISE(listed);
    tuner->target = memoizing_target(stored->target);
    tuner->arch = stored->problem.arch;
    candidate_t winner;
    SCOPED(generated_plan_free) generated_plan_t plan = {0};
    if (find_candidate_by_name(tuner, &stored->problem, stored->batch, stored->winner, &winner) ==
            OK &&
        winner.name[0])
        tuner->target->generator->emit(&stored->problem, &winner, tuner->templates, &plan);
}

static void replay(const problem_t *problem, const format_choice_t *choice) {
    matrix_t weights;
    PROMISE(matrix_create(problem->n, problem->k, &weights) == OK);
    for (size_t i = 0; i < weights.rows * weights.cols; i++)
        weights.owned[i] = sinf((float)i);
    SCOPED(quant_source_free) quant_source_t from = {0};
    SCOPED(encoded_free) encoded_t tensor = {0};
    bool is_same;
    PROMISE(quant_source_create(weights, NULL, &from) == OK);
    PROMISE(choice_replay(&from, choice, &tensor, &is_same) == OK);
    PROMISE(!tensor.part_count || same_storage(&tensor.format, &choice->format));
}

static void read_choice(tuner_t *tuner, const buffer_t *content) {
    const digest_t key = digest_of("", 0);
    put_entry(tuner, CACHED_CHOICE, key, content);
    json_auto_t *members = cache_get_json(tuner->tools->store, CACHED_CHOICE, key);
    format_choice_t choice;
    if (!members || !choice_from_json(members, &choice))
        return;
    problem_t problem = fuzzed_problem(tuner);
    replay(&problem, &choice);
    problem.format = choice.format;
    problem.activations = choice.activations;
    SCOPED(search_result_free) search_result_t result = {0};
    search_lookup_cached(tuner, &problem, FUZZED_BATCH, EFFORT_NONE, &result);
}

/* The other targets' objects go as they are to LLVM, the linker or the driver. */
static void read_cuda_object(tuner_t *tuner, const buffer_t *content) {
    (void)tuner;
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
        read_envelope, read_search, read_warm_starts, read_listing, read_choice, read_cuda_object};
    input_t rest = {bytes, size};
    const unsigned options = take_byte(&rest);
    SCOPED(buffer_free) buffer_t content = {0};
    buffer_append(&content, rest.bytes, rest.size);
    cache_t store;
    PROMISE(cache_open("cache", &store) == OK);
    tuner_t tuner = idle_tuner(options & FOR_CUDA, &(toolchain_t){.store = &store});
    readers[options % FOR_CUDA % COUNT_OF(readers)](&tuner, &content);
}
