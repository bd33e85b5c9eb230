/* libopscope-pack's calls: checks the request, finds the library's offers, and keeps the result. */
#include <errno.h>
#include <search.h>
#include <string.h>
#include <sys/mman.h>

#include "libpack/embedding.h"
#include "libpack/sources.h"
#include "runtime/plans.h"
#include "runtime/sized.h"
#include "weights/layout/packed_file.h"

/* A name keeps its place when it comes again for another target. */
typedef struct {
    char *name;
    size_t place;
    unsigned targets; /* a bit for each */
} listing_t;

struct opscope_packer {
    weights_writer_t writer; /* first, so that its sink can find the rest */
    const opscope_kernel_table *kernels;
    opscope_pack_options options;
    uint8_t *bytes; /* a mapping, which is aligned and grows with no copy */
    size_t capacity;
    void *listings; /* a tree, by name */
    bool is_finished;
    short_name_t storage, activations; /* of the last tensor */
};

static status_t put_in_memory(weights_writer_t *writer, size_t offset, const void *bytes,
                              size_t size) {
    opscope_packer *self = (opscope_packer *)writer;
    if (offset + size > self->capacity) {
        const size_t capacity = round_up(offset + size, page_size());
        void *grown = self->bytes ? mremap(self->bytes, self->capacity, capacity, MREMAP_MAYMOVE)
                                  : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (grown == MAP_FAILED)
            return FAIL(SYSTEM_ERROR, "cannot map %zu bytes: %s", capacity, strerror(errno));
        self->bytes = grown;
        self->capacity = capacity;
    }
    memcpy(self->bytes + offset, bytes, size);
    return OK;
}

static opscope_status to_runtime(status_t code) {
    if (code == OK)
        return OPSCOPE_OK;
    opscope_set_error("%s", failure_message());
    if (code == UNAVAILABLE)
        return OPSCOPE_UNSUPPORTED;
    return code == SYSTEM_ERROR ? OPSCOPE_SYSTEM_ERROR : OPSCOPE_INVALID_ARGUMENT;
}

opscope_status opscope_pack_create(const opscope_kernel_table *kernels,
                                   const opscope_pack_options *options, opscope_packer **out) {
    if (out)
        *out = NULL;
    if (!kernels || !out)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "opscope_pack_create was given a null pointer");
    OPSCOPE_TRY(opscope_check_table(kernels));
    opscope_pack_options ours = {0};
    if (options)
        OPSCOPE_TRY(read_sized(&ours, sizeof ours, options,
                               SIZE_THROUGH(opscope_pack_options, io_types),
                               "opscope_pack_options"));
    OPSCOPE_TRY(to_runtime(ALLOCATE(*out, 1)));
    (*out)->writer.write_at = put_in_memory;
    (*out)->kernels = kernels;
    (*out)->options = ours;
    return OPSCOPE_OK;
}

static int compare_listings(const void *left, const void *right) {
    return strcmp(((const listing_t *)left)->name, ((const listing_t *)right)->name);
}

static void listing_free(void *subject) {
    free(((listing_t *)subject)->name);
    free(subject);
}

void opscope_pack_destroy(opscope_packer *self) {
    if (!self)
        return;
    tdestroy(self->listings, listing_free);
    free(self->writer.written);
    if (self->bytes)
        munmap(self->bytes, self->capacity);
    free(self);
}

/* One tensor on its way. */
typedef struct {
    opscope_pack_tensor tensor;
    const opscope_floats *floats; /* or else ... */
    const opscope_codes *codes;
    packed_tensor_t listed;
    available_format_list_t all, named;
    encoded_t encoded;
    double error;
} request_t;

static void request_free(request_t *subject) {
    available_format_list_free(&subject->all);
    available_format_list_free(&subject->named);
    encoded_free(&subject->encoded);
}

static status_t find_listing(opscope_packer *self, const char *name, listing_t **out) {
    listing_t *fresh;
    TRY(ALLOCATE(fresh, 1));
    fresh->name = strdup(name);
    listing_t **found = fresh->name ? tsearch(fresh, &self->listings, compare_listings) : NULL;
    if (!found || *found != fresh)
        listing_free(fresh);
    if (!found)
        return FAIL(SYSTEM_ERROR, "out of memory");
    *out = *found;
    return OK;
}

/* A plan whose signature cannot be read is from a later version, and is passed over. */
static status_t collect_offers(const opscope_packer *self, request_t *job) {
    const opscope_pack_tensor *tensor = &job->tensor;
    TRY(ALLOCATE(job->all.items, self->kernels->plan_count));
    for (size_t i = 0; i < self->kernels->plan_count; i++) {
        const opscope_plan *plan = self->kernels->plans[i];
        signature_parts_t parts;
        if (plan->target != tensor->target ||
            !opscope_plan_matches(plan, self->options.arch, self->options.io_types) ||
            signature_parse(plan->signature, &parts) != OK || parts.n != tensor->rows ||
            parts.k != tensor->cols)
            continue;
        job->listed.packer = parts.packer;
        const available_format_t *known =
            find_available_format(&job->all, &parts.format, &parts.activations);
        if (!known || !same_activations(&known->activations, &parts.activations))
            job->all.items[job->all.count++] =
                (available_format_t){parts.format, parts.activations};
    }
    if (!job->all.count)
        return FAIL(
            UNAVAILABLE,
            "the kernel library has no plan for %zu x %zu on this target%s; tune that shape "
            "with opscope-gen, and export the library again",
            tensor->rows, tensor->cols,
            self->options.arch || self->options.io_types ? " with this `arch` and `io_types`" : "");
    return OK;
}

static status_t narrow_offers(request_t *job) {
    const opscope_pack_tensor *tensor = &job->tensor;
    format_t name;
    activations_t rounding;
    if (tensor->format)
        TRY(format_parse(tensor->format, &name));
    if (tensor->activations)
        TRY(activations_parse(tensor->activations, &rounding));
    const status_t outcome =
        filter_available_formats(job->all.items, job->all.count, tensor->format ? &name : NULL,
                                 tensor->activations ? &rounding : NULL, &job->named);
    return outcome == BAD_INPUT ? UNAVAILABLE : outcome;
}

static status_t store(opscope_packer *self, request_t *job, listing_t *entry) {
    packed_tensor_t *listed = &job->listed;
    const format_t *storage = &job->encoded.format;
    activations_t usual = {0};
    if (job->tensor.target == OPSCOPE_CPU && is_integer_valued(&storage->base))
        TRY(activations_parse("int8", &usual));
    if (!entry->targets)
        entry->place = self->writer.count;
    listed->name = entry->name;
    listed->order = entry->place;
    listed->format = *storage;
    listed->n = job->tensor.rows;
    listed->k = job->tensor.cols;
    listed->activations = find_available_format(&job->named, storage, &usual)->activations;
    self->storage = format_storage_name(storage);
    self->activations = activations_name(&listed->activations);

    SCOPED(buffer_free) buffer_t bytes = {0};
    TRY(pack_tensor(listed->packer, &job->encoded, &bytes));
    encoded_free(&job->encoded);
    TRY(weights_writer_add(&self->writer, listed, bytes.data, bytes.size));
    entry->targets |= 1u << job->tensor.target;
    return OK;
}

static status_t pack(opscope_packer *self, request_t *job) {
    if (self->is_finished)
        return FAIL(BAD_INPUT, "the packer is finished; create another");
    TRY(collect_offers(self, job));
    listing_t *entry;
    TRY(find_listing(self, job->tensor.name, &entry));
    if (entry->targets >> job->tensor.target & 1)
        return FAIL(BAD_INPUT, "it is packed already for this target; give another name");
    TRY(narrow_offers(job));
    TRY(job->floats
            ? encode_floats(&job->tensor, job->floats, &job->named, &job->encoded, &job->error)
            : encode_codes(&job->tensor, job->codes, &job->named, &job->encoded));
    return store(self, job, entry);
}

static opscope_status add(opscope_packer *self, const opscope_pack_tensor *tensor,
                          const opscope_floats *floats, const opscope_codes *codes,
                          opscope_pack_result *result) {
    SCOPED(request_free) request_t job = {.floats = floats, .codes = codes};
    if (!self || !tensor || (!floats && !codes))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "a null pointer was given to pack");
    OPSCOPE_TRY(read_sized(&job.tensor, sizeof job.tensor, tensor,
                           SIZE_THROUGH(opscope_pack_tensor, max_error), "opscope_pack_tensor"));
    if (!job.tensor.name)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "a tensor needs a `name`");
    if (result && result->size < SIZE_THROUGH(opscope_pack_result, error))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "set opscope_pack_result.size to sizeof(opscope_pack_result)");
    lend_threads(&self->options);
    const status_t outcome = with_context(job.tensor.name, pack(self, &job));
    lend_threads(NULL);
    if (outcome == OK && result) {
        const opscope_pack_result ours = {result->size, self->storage.text, self->activations.text,
                                          self->writer.written[self->writer.count - 1].size,
                                          job.error};
        memcpy(result, &ours, min_size(ours.size, sizeof ours));
    }
    return to_runtime(outcome);
}

opscope_status opscope_pack_floats(opscope_packer *self, const opscope_pack_tensor *tensor,
                                   const opscope_floats *floats, opscope_pack_result *result) {
    opscope_floats ours;
    if (floats)
        OPSCOPE_TRY(read_sized(&ours, sizeof ours, floats, SIZE_THROUGH(opscope_floats, transposed),
                               "opscope_floats"));
    return add(self, tensor, floats ? &ours : NULL, NULL, result);
}

opscope_status opscope_pack_codes(opscope_packer *self, const opscope_pack_tensor *tensor,
                                  const opscope_codes *codes, opscope_pack_result *result) {
    opscope_codes ours;
    if (codes)
        OPSCOPE_TRY(read_sized(&ours, sizeof ours, codes,
                               SIZE_THROUGH(opscope_codes, column_scales), "opscope_codes"));
    return add(self, tensor, NULL, codes ? &ours : NULL, result);
}

opscope_status opscope_pack_finish(opscope_packer *self, const void **weights, size_t *size) {
    if (!self || !weights || !size)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "opscope_pack_finish was given a null pointer");
    if (!self->writer.count)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "no tensor has been packed");
    if (!self->is_finished)
        OPSCOPE_TRY(to_runtime(weights_writer_add_directory(&self->writer)));
    self->is_finished = true;
    *weights = self->bytes;
    *size = self->writer.size;
    return OPSCOPE_OK;
}
