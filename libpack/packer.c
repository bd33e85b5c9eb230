/* The packer's public calls: they check the request, find the library's available formats, and
 * pack into memory. */
#include "libpack/packer.h"

#include <errno.h>
#include <search.h>
#include <string.h>
#include <sys/mman.h>

#include "libpack/calls.h"
#include "libpack/sources.h"
#include "runtime/plans.h"
#include "runtime/sized.h"
#include "weights/layout/packed_file.h"
#include "weights/quantize/int16_rounding.h"

/* A tensor's name keeps its position in the file when it is packed again for another target. */
typedef struct {
    char *name;
    size_t order;
    unsigned targets; /* a bit for each */
} name_entry_t;

struct opscope_packer {
    weights_writer_t writer; /* first, so that its callback can cast back to the packer */
    const opscope_kernel_table *kernels;
    opscope_pack_options options;
    uint8_t *bytes; /* a mapping, which is aligned and grows with no copy */
    size_t capacity;
    void *name_entries; /* a tree, by name */
    bool is_finished;
    short_name_t storage, activations; /* of the last tensor */
};

static status_t write_to_memory(weights_writer_t *writer, size_t offset, const void *bytes,
                                size_t size) {
    opscope_packer *packer = (opscope_packer *)writer;
    if (offset + size > packer->capacity) {
        const size_t capacity = round_up(offset + size, page_size());
        void *grown =
            packer->bytes
                ? mremap(packer->bytes, packer->capacity, capacity, MREMAP_MAYMOVE)
                : mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (grown == MAP_FAILED)
            return FAIL(SYSTEM_ERROR, "cannot map %zu bytes: %s", capacity, strerror(errno));
        packer->bytes = grown;
        packer->capacity = capacity;
    }
    memcpy(packer->bytes + offset, bytes, size);
    return OK;
}

opscope_status opscope_pack_create(const opscope_kernel_table *kernels,
                                   const opscope_pack_options *options, opscope_packer **out) {
    if (out)
        *out = NULL;
    if (!kernels || !out)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "opscope_pack_create was given a null pointer");
    OPSCOPE_TRY(opscope_check_table(kernels));
    opscope_pack_options full_options;
    OPSCOPE_TRY(read_pack_options(options, &full_options));
    OPSCOPE_TRY(to_public_status(ALLOCATE(*out, 1)));
    (*out)->writer.write_at = write_to_memory;
    (*out)->kernels = kernels;
    (*out)->options = full_options;
    return OPSCOPE_OK;
}

static int compare_name_entries(const void *left, const void *right) {
    return strcmp(((const name_entry_t *)left)->name, ((const name_entry_t *)right)->name);
}

static void name_entry_free(void *entry) {
    free(((name_entry_t *)entry)->name);
    free(entry);
}

void opscope_pack_destroy(opscope_packer *packer) {
    if (!packer)
        return;
    tdestroy(packer->name_entries, name_entry_free);
    free(packer->writer.written);
    if (packer->bytes)
        munmap(packer->bytes, packer->capacity);
    free(packer);
}

/* The state of one call to pack a tensor. */
typedef struct {
    opscope_packer *packer;
    opscope_pack_tensor tensor;
    const opscope_floats *floats; /* or else ... */
    const opscope_codes *codes;
    packed_tensor_t record;
    plan_formats_t formats;
    available_format_list_t matching;
    encoded_t encoded;
    double error;
} request_t;

static void request_free(request_t *request) {
    plan_formats_free(&request->formats);
    available_format_list_free(&request->matching);
    encoded_free(&request->encoded);
}

static status_t find_name_entry(opscope_packer *packer, const char *name, name_entry_t **out) {
    name_entry_t *new_entry;
    TRY(ALLOCATE(new_entry, 1));
    new_entry->name = strdup(name);
    name_entry_t **node =
        new_entry->name ? tsearch(new_entry, &packer->name_entries, compare_name_entries) : NULL;
    if (!node || *node != new_entry)
        name_entry_free(new_entry);
    if (!node)
        return FAIL(SYSTEM_ERROR, "out of memory");
    *out = *node;
    return OK;
}

static status_t add_once(const available_format_t *format, available_format_list_t *list) {
    for (size_t i = 0; i < list->count; i++)
        if (same_storage(&list->items[i].format, &format->format) &&
            same_activations(&list->items[i].activations, &format->activations))
            return OK;
    TRY(GROW(list->items, list->count));
    list->items[list->count++] = *format;
    return OK;
}

/* A plan whose signature cannot be read is from a later version, and is skipped. */
status_t plan_formats_add(const opscope_kernel_table *table, const plan_filter_t *filter,
                          plan_formats_t *formats) {
    const char *previous = ""; /* a signature's plans stand together, and parsing is slow */
    for (size_t i = 0; i < table->plan_count; i++) {
        const opscope_plan *plan = table->plans[i];
        if (plan->target != filter->target ||
            !opscope_plan_matches(plan, filter->arch, filter->io_types) ||
            strcmp(plan->signature, previous) == 0)
            continue;
        previous = plan->signature;
        signature_parts_t parts;
        if (signature_parse(plan->signature, &parts) != OK ||
            (parts.n && filter->rows && (parts.n != filter->rows || parts.k != filter->cols)))
            continue;
        formats->packer = parts.packer;
        TRY(add_once(&(available_format_t){parts.format, parts.activations},
                     parts.n ? &formats->exact : &formats->open));
    }
    return OK;
}

void plan_formats_free(plan_formats_t *formats) {
    available_format_list_free(&formats->exact);
    available_format_list_free(&formats->open);
}

static status_t collect_available_formats(const opscope_packer *packer, request_t *request) {
    const opscope_pack_tensor *tensor = &request->tensor;
    const plan_filter_t filter = {tensor->target, tensor->rows, tensor->cols, packer->options.arch,
                                  packer->options.io_types};
    TRY(plan_formats_add(packer->kernels, &filter, &request->formats));
    request->record.packer = request->formats.packer;
    if (!request->record.packer)
        return FAIL(
            UNAVAILABLE,
            "the kernel library has no plan for %zu x %zu on this target%s; tune that shape "
            "with opscope-gen, and export the library again",
            tensor->rows, tensor->cols,
            packer->options.arch || packer->options.io_types ? " with this `arch` and `io_types`"
                                                             : "");
    return OK;
}

static status_t filter_by_request(const available_format_list_t *available, request_t *request) {
    const opscope_pack_tensor *tensor = &request->tensor;
    format_t name;
    activations_t activations;
    if (tensor->format)
        TRY(format_parse(tensor->format, &name));
    if (tensor->activations)
        TRY(activations_parse(tensor->activations, &activations));
    available_format_list_free(&request->matching);
    const status_t status =
        filter_available_formats(available->items, available->count, tensor->format ? &name : NULL,
                                 tensor->activations ? &activations : NULL, &request->matching);
    return status == BAD_INPUT ? UNAVAILABLE : status;
}

static status_t encode_as_one_of(const available_format_list_t *available, request_t *request) {
    TRY(filter_by_request(available, request));
    return request->floats ? quantize_floats(&request->tensor, request->floats, &request->matching,
                                             &request->encoded, &request->error)
                           : import_codes(&request->tensor, request->codes, &request->matching,
                                          &request->encoded);
}

/* Plans for any shape serve only a tensor that those for its own shape cannot. */
static status_t encode_request(request_t *request) {
    const available_format_list_t *exact = &request->formats.exact, *open = &request->formats.open;
    const status_t status = exact->count ? encode_as_one_of(exact, request) : UNAVAILABLE;
    return status == UNAVAILABLE && open->count ? encode_as_one_of(open, request) : status;
}

static status_t store_tensor(opscope_packer *packer, request_t *request, name_entry_t *entry) {
    packed_tensor_t *record = &request->record;
    const format_t *storage = &request->encoded.format;
    activations_t preferred = {0};
    if (request->tensor.target == OPSCOPE_CPU && is_integer_valued(&storage->base))
        TRY(activations_parse("int8", &preferred));
    record->activations =
        find_available_format(&request->matching, storage, &preferred)->activations;
    TRY(require_suits_activations(&request->encoded, &record->activations,
                                  request->tensor.activations));
    if (!entry->targets)
        entry->order = packer->writer.count;
    record->name = entry->name;
    record->order = entry->order;
    record->format = *storage;
    record->n = request->tensor.rows;
    record->k = request->tensor.cols;
    packer->storage = format_storage_name(storage);
    packer->activations = activations_name(&record->activations);

    SCOPED(buffer_free) buffer_t bytes = {0};
    TRY(pack_tensor(record->packer, &request->encoded, &bytes));
    encoded_free(&request->encoded);
    TRY(weights_writer_add(&packer->writer, record, bytes.data, bytes.size));
    entry->targets |= 1u << request->tensor.target;
    return OK;
}

static status_t pack_request(void *context) {
    request_t *request = context;
    opscope_packer *packer = request->packer;
    if (packer->is_finished)
        return FAIL(BAD_INPUT, "the packer is finished; create another");
    if (!request->tensor.rows || !request->tensor.cols)
        return FAIL(BAD_INPUT, "a tensor needs `rows` and `cols`");
    TRY(require_shape_within_limits(request->tensor.rows, request->tensor.cols));
    TRY(collect_available_formats(packer, request));
    name_entry_t *entry;
    TRY(find_name_entry(packer, request->tensor.name, &entry));
    if (entry->targets >> request->tensor.target & 1)
        return FAIL(BAD_INPUT, "it is packed already for this target; give another name");
    TRY(encode_request(request));
    return store_tensor(packer, request, entry);
}

static opscope_status add_tensor(opscope_packer *packer, const opscope_pack_tensor *tensor,
                                 const opscope_floats *floats, const opscope_codes *codes,
                                 opscope_pack_result *result) {
    SCOPED(request_free) request_t request = {packer, .floats = floats, .codes = codes};
    if (!packer || !tensor)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "a null pointer was given to pack");
    OPSCOPE_TRY(read_sized(&request.tensor, sizeof request.tensor, tensor,
                           SIZE_THROUGH(opscope_pack_tensor, max_error), "opscope_pack_tensor"));
    if (!request.tensor.name)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "a tensor needs a `name`");
    if (result && result->size < SIZE_THROUGH(opscope_pack_result, error))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "set opscope_pack_result.size to sizeof(opscope_pack_result)");
    const status_t status = with_context(
        request.tensor.name, run_with_options(&packer->options, pack_request, &request));
    if (status == OK && result) {
        const opscope_pack_result full_result = {
            result->size, packer->storage.text, packer->activations.text,
            packer->writer.written[packer->writer.count - 1].size, request.error};
        memcpy(result, &full_result, min_size(full_result.size, sizeof full_result));
    }
    return to_public_status(status);
}

opscope_status opscope_pack_floats(opscope_packer *packer, const opscope_pack_tensor *tensor,
                                   const opscope_floats *floats, opscope_pack_result *result) {
    opscope_floats full_floats;
    OPSCOPE_TRY(read_floats(floats, &full_floats));
    return add_tensor(packer, tensor, &full_floats, NULL, result);
}

opscope_status opscope_pack_codes(opscope_packer *packer, const opscope_pack_tensor *tensor,
                                  const opscope_codes *codes, opscope_pack_result *result) {
    opscope_codes full_codes;
    OPSCOPE_TRY(read_codes(codes, &full_codes));
    return add_tensor(packer, tensor, NULL, &full_codes, result);
}

opscope_status opscope_pack_finish(opscope_packer *packer, const void **weights, size_t *size) {
    if (!packer || !weights || !size)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "opscope_pack_finish was given a null pointer");
    if (!packer->writer.count)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "no tensor has been packed");
    if (!packer->is_finished)
        OPSCOPE_TRY(to_public_status(weights_writer_add_directory(&packer->writer)));
    packer->is_finished = true;
    *weights = packer->bytes;
    *size = packer->writer.size;
    return OPSCOPE_OK;
}
