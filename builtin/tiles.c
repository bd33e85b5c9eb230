/* Reads, looks up and rewrites the table of tiles. */
#include "builtin/tiles.h"

const size_t builtin_batches[BUILTIN_BATCHES] = {1, 4, 16, 512};

status_t tiles_read(const char *path, json_t **tiles) {
    json_error_t error;
    *tiles = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!*tiles)
        return FAIL(BAD_INPUT, "%s:%d: %s", path, error.line, error.text);
    return json_object_size(*tiles) ? OK : FAIL(BAD_INPUT, "%s lists no signature", path);
}

status_t tiles_write(const char *path, const json_t *tiles) {
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(json_append(tiles, &text));
    return file_replace(path, NULL, text.data, text.size);
}

status_t builtin_problem(const char *signature, const architecture_t *arch, size_t n, size_t k,
                         problem_t *out) {
    signature_parts_t parts;
    TRY(signature_parse(signature, &parts));
    if (parts.n || parts.packer != cpu_target.packer)
        return FAIL(BAD_INPUT, "it is not the signature of an open CPU plan");
    if (parts.format.structure != STRUCTURE_SINGLE)
        parts.format.inner_dim = divide_up(k, 100);
    *out = (problem_t){parts.format, n, k, parts.activations, .arch = arch, .is_open = true};
    return OK;
}

static short_name_t batch_key(size_t batch) {
    short_name_t key = {0};
    name_append(&key, "%zu", batch);
    return key;
}

static const char *named_kernel(const json_t *entry, const architecture_t *arch, size_t batch) {
    const json_t *kernels = json_object_get(entry, arch->name);
    if (!kernels && arch->base)
        kernels = json_object_get(entry, arch->base->name);
    return json_string_value(json_object_get(kernels, batch_key(batch).text));
}

status_t tiles_get(const json_t *entry, const problem_t *problem, size_t batch, candidate_t *out) {
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(cpu_generator.search_space(problem, batch, &space));
    const char *name = named_kernel(entry, problem->arch, batch);
    const candidate_t *candidate = name ? search_space_find(&space, name) : space.candidates;
    if (!candidate)
        return FAIL(BAD_INPUT, "%s has no kernel %s for M = %zu; remove it, or run make tiles",
                    problem->arch->name, name ? name : "at all", batch);
    *out = *candidate;
    return OK;
}

bool tiles_have_16_bit_io(const json_t *entry) {
    return json_is_true(json_object_get(entry, "16-bit-io"));
}

status_t tiles_set(json_t *entry, const architecture_t *arch, size_t batch, const char *kernel) {
    if (!json_object_get(entry, arch->name))
        json_object_set_new(entry, arch->name, json_object());
    if (json_object_set_new(json_object_get(entry, arch->name), batch_key(batch).text,
                            json_string(kernel)) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    return OK;
}
