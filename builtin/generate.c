/* Generates, compiles, verifies and writes the built-in library's plans. */
#include "builtin/generate.h"

#include <string.h>

#include "base/log.h"
#include "base/parallel.h"
#include "builtin/tiles.h"
#include "bundle/export.h"
#include "bundle/library.h"
#include "bundle/manifest.h"
#include "tuner/search/plans.h"
#include "tuner/search/winners.h"

#define LIBRARY_NAME "builtin"

/* A large shape gets only the quick test, and none under an emulator. */
static const struct {
    size_t n, k;
    bool is_large;
} test_shapes[] = {{1, 1, false},      /* less than a panel, and than a block */
                   {21, 133, false},   /* fewer panels than a tile has streams */
                   {192, 256, false},  /* whole tiles and spans */
                   {115, 2347, false}, /* ragged, with several KC blocks */
                   {4099, 4352, true}, /* many tiles */
                   {40, 70001, true}}; /* K beyond 16 bits */

/* The plans of one signature and type of X and Y, in the table's order. */
typedef struct {
    const char *signature;
    opscope_type io_type;
    const json_t *tiles;
    library_plan_t *plans;
} storage_job_t;

typedef struct {
    const tuning_context_t *context;
    size_t plans_per_storage;
    storage_job_t *jobs;
    kernel_library_t library;
} builder_t;

static void builder_free(builder_t *builder) {
    free(builder->jobs);
    kernel_library_free(&builder->library);
}

/* Each architecture has a plan for each batch size, but for the portable one, which comes last. */
static const tuner_t *tuner_of(const builder_t *builder, size_t plan) {
    const tuning_context_t *context = builder->context;
    const size_t index = plan / BUILTIN_BATCHES;
    return index < context->tuner_count ? &context->tuners[index] : &context->fallback;
}

static status_t generate_plan(const builder_t *builder, const storage_job_t *job, size_t index) {
    const tuner_t *tuner = tuner_of(builder, index);
    problem_t problem;
    TRY(builtin_problem(job->signature, tuner->arch, 1, 1, &problem));
    problem.io_type = job->io_type;
    const size_t position = index % BUILTIN_BATCHES;
    const size_t batch = is_portable(tuner->arch) ? 0 : builtin_batches[position];
    const size_t next = batch && position + 1 < BUILTIN_BATCHES ? builtin_batches[position + 1] : 0;
    candidate_t candidate = cpu_generator.fallback(&problem);
    if (batch)
        TRY(tiles_get(job->tiles, &problem, batch, &candidate));
    library_plan_t *plan = &job->plans[index];
    TRY(emit_plan(tuner, &problem, &candidate, plan));
    plan->tuned_batch = batch;
    plan->largest_m = plan_max_m(tuner->target, batch, next);
    return OK;
}

static status_t generate_storages(void *argument, size_t first, size_t last) {
    const builder_t *builder = argument;
    for (const storage_job_t *job = builder->jobs + first; job < builder->jobs + last; job++)
        for (size_t i = 0; i < builder->plans_per_storage; i++)
            TRY(with_context(job->signature, generate_plan(builder, job, i)));
    return OK;
}

/* As an extended architecture's plan often has, with its base's. */
static bool has_verified_twin(const builder_t *builder, const storage_job_t *job, size_t index) {
    const generated_plan_t *plan = &job->plans[index].generated;
    for (size_t i = 0; i < index; i++)
        if (!tuner_of(builder, i)->device.is_absent &&
            job->plans[i].arch->base == job->plans[index].arch &&
            memcmp(job->plans[i].generated.source_digests, plan->source_digests,
                   sizeof plan->source_digests) == 0)
            return true;
    return false;
}

static status_t verify_plan(worker_t *worker, problem_t problem, library_plan_t plan,
                            bool is_large) {
    problem.arch = plan.arch;
    plan.generated.descriptor.inner_dim = problem.format.inner_dim;
    runner_t runner;
    TRY(worker_prepare(worker, &problem, &plan, &runner));
    return (is_large ? verify_synthetic_quick : verify_synthetic_full)(worker->fixture, &runner);
}

static status_t verify_at_shape(const builder_t *builder, const storage_job_t *job, size_t shape,
                                worker_t *worker) {
    const bool is_large = test_shapes[shape].is_large;
    problem_t problem;
    TRY(builtin_problem(job->signature, NULL, test_shapes[shape].n, test_shapes[shape].k,
                        &problem));
    problem.io_type = job->io_type;
    SCOPED(test_fixture_free) test_fixture_t fixture = {0};
    TRY(test_fixture_create_synthetic(&problem, cpu_target.packer, &fixture));
    worker_set_fixture(worker, &fixture);
    for (size_t i = 0; i < builder->plans_per_storage; i++) {
        const device_t *device = &tuner_of(builder, i)->device;
        if (device->is_absent || (device->is_emulated && is_large) ||
            has_verified_twin(builder, job, i))
            continue;
        if (strcmp(device->name, worker->device.name) != 0)
            worker_stop(worker);
        worker->device = *device;
        short_name_t name = {0};
        name_append(&name, "%s kernel %s for %s at %zu x %zu", job->plans[i].arch->name,
                    job->plans[i].name, io_type_name(job->io_type), problem.n, problem.k);
        TRY(with_context(name.text, verify_plan(worker, problem, job->plans[i], is_large)));
    }
    return OK;
}

static status_t build_storage(const builder_t *builder, const storage_job_t *job) {
    for (size_t i = 0; i < builder->plans_per_storage; i++)
        TRY(compile_plan(tuner_of(builder, i)->tools, &job->plans[i]));
    SCOPED(worker_stop) worker_t worker = {.target = &cpu_target};
    for (size_t shape = 0; shape < COUNT_OF(test_shapes); shape++)
        TRY(verify_at_shape(builder, job, shape, &worker));
    return OK;
}

static status_t build_storages(void *argument, size_t first, size_t last) {
    const builder_t *builder = argument;
    for (const storage_job_t *job = builder->jobs + first; job < builder->jobs + last; job++)
        TRY(with_context(job->signature, build_storage(builder, job)));
    return OK;
}

/* Covers the library's bytes, and which of its plans were verified. */
static status_t fingerprint(const builder_t *builder, digest_t *out) {
    SCOPED(buffer_free) buffer_t table = {0}; /* which names each source by its digest */
    TRY(table_source(&builder->library, LIBRARY_NAME, &table));
    const compiler_info_t *compiler = &builder->context->toolchains[OPSCOPE_CPU].compiler;
    *out = digest_with(digest_with_text(library_support_digest(), compiler->identity.hex),
                       table.data, table.size);
    for (size_t i = 0; i < builder->plans_per_storage; i++)
        *out = digest_with_text(*out, tuner_of(builder, i)->device.name);
    return OK;
}

static bool is_up_to_date(const char *folder, digest_t digest) {
    json_auto_t *manifest = NULL;
    return manifest_read(folder, &manifest) == OK &&
           json_has_text(manifest, "fingerprint", digest.hex) &&
           manifest_check_files(folder, manifest, "") == OK;
}

status_t builtin_generate(tuning_context_t *context, json_t *tiles, const char *folder) {
    const size_t max_jobs = json_object_size(tiles) * (OPSCOPE_BF16 + 1);
    SCOPED(builder_free) builder_t builder = {
        .context = context, .plans_per_storage = context->tuner_count * BUILTIN_BATCHES + 1};
    TRY(ALLOCATE(builder.jobs, max_jobs));
    TRY(ALLOCATE(builder.library.plans, max_jobs * builder.plans_per_storage));
    const char *signature;
    json_t *entry;
    size_t job_count = 0;
    json_object_foreach(tiles, signature, entry) {
        const opscope_type last_type = tiles_have_16_bit_io(entry) ? OPSCOPE_BF16 : OPSCOPE_F32;
        for (opscope_type type = OPSCOPE_F32; type <= last_type; type++) {
            builder.jobs[job_count++] = (storage_job_t){
                signature, type, entry, builder.library.plans + builder.library.count};
            builder.library.count += builder.plans_per_storage;
        }
    }
    TRY(parallel_ranges(job_count, 1, generate_storages, &builder));

    digest_t digest;
    TRY(fingerprint(&builder, &digest));
    if (is_up_to_date(folder, digest))
        return OK;
    TRY(parallel_ranges(job_count, 1, build_storages, &builder));
    return library_export(folder, LIBRARY_NAME, digest, &builder.library, context->toolchains);
}
