/* Describes a generated source by the plans that use it. */
#include "bundle/source_names.h"

#include <ctype.h>
#include <string.h>

#include "weights/layout/packer.h"

enum { MAX_FIELD_LENGTH = 56, HASH_DIGITS = 12 };

/* Which of `user`'s units has the same source as that unit of `plan`, or MAX_UNITS if none does. On
 * a CPU, a base architecture's plans share the sources that use none of its extensions. A GPU's
 * module is compiled for one architecture, whatever it uses. */
static size_t find_same_source(const library_plan_t *user, const library_plan_t *plan,
                               size_t unit) {
    const char *digest = plan->generated.source_digests[unit].hex;
    const bool compiles_alike =
        user->arch == plan->arch || (plan->arch->cpu && user->arch->base == plan->arch);
    for (size_t i = 0; compiles_alike && i < user->generated.unit_count; i++)
        if (strcmp(user->generated.source_digests[i].hex, digest) == 0)
            return i;
    return MAX_UNITS;
}

bool source_is_first_use(const kernel_library_t *library, const library_plan_t *plan, size_t unit) {
    for (const library_plan_t *earlier = library->plans; earlier < plan; earlier++)
        if (find_same_source(earlier, plan, unit) != MAX_UNITS)
            return false;
    return find_same_source(plan, plan, unit) == unit;
}

/* Safe in a file name, a shell's word and a comment. */
static short_name_t safe_field(const char *text) {
    short_name_t field = {0};
    for (size_t i = 0; text[i] && i < MAX_FIELD_LENGTH; i++)
        field.text[i] = isalnum((unsigned char)text[i]) || strchr("+-.", text[i]) ? text[i] : '_';
    return field;
}

static status_t describe_use(const library_plan_t *plan, size_t unit, buffer_t *out) {
    signature_parts_t weights;
    TRY(signature_parse(plan->signature.text, &weights));
    const char *storage = strchr(plan->signature.text, ' ') + 1; /* with its *, if it has one */
    buffer_printf(out, "\n *   format %.*s, ", (int)strcspn(storage, " "), storage);
    buffer_printf(out, weights.n ? "N = %zu, K = %zu, " : "any N and K, ", weights.n, weights.k);
    buffer_printf(out, plan->tuned_batch ? "batch M = %zu" : "any M", plan->tuned_batch);
    buffer_printf(out, ", activations %s, X and Y in %s:\n *     kernel %s",
                  activations_name(&weights.activations).text,
                  io_type_name(plan->generated.descriptor.io_type), safe_field(plan->name).text);
    if (plan->generated.unit_count > 1)
        buffer_printf(out, ", source %zu of %zu", unit + 1, plan->generated.unit_count);
    return OK;
}

static status_t write_file_name(const library_plan_t *plan, size_t unit, size_t use_count,
                                buffer_t *out) {
    signature_parts_t weights;
    TRY(signature_parse(plan->signature.text, &weights));
    buffer_printf(out, "%s-%s_", plan->arch->name,
                  safe_field(format_name(&weights.format).text).text);
    buffer_printf(out, weights.n ? "%zux%zu_" : "anyshape_", weights.n, weights.k);
    buffer_printf(out, plan->tuned_batch ? "M%zu" : "anyM", plan->tuned_batch);
    buffer_printf(out, "_%s", safe_field(plan->name).text);
    if (plan->generated.unit_count > 1)
        buffer_printf(out, "_%zuof%zu", unit + 1, plan->generated.unit_count);
    if (use_count > 1)
        buffer_printf(out, "_and%zumore", use_count - 1);
    buffer_printf(out, "_%.*s", HASH_DIGITS, plan->generated.source_digests[unit].hex);
    return buffer_status(out);
}

status_t source_label_create(const kernel_library_t *library, const library_plan_t *plan,
                             size_t unit, source_label_t *out) {
    *out = (source_label_t){0};
    buffer_printf(&out->heading, "/* Y[M,N] = X[M,K] W[N,K]^T on %s, for", plan->arch->name);
    size_t use_count = 0;
    for (const library_plan_t *user = library->plans; user < library->plans + library->count;
         user++) {
        const size_t same = find_same_source(user, plan, unit);
        if (same == MAX_UNITS || user->arch != plan->arch)
            continue;
        TRY(describe_use(user, same, &out->heading));
        use_count++;
    }
    buffer_printf(&out->heading, " */\n");
    TRY(buffer_status(&out->heading));
    return write_file_name(plan, unit, use_count, &out->file_name);
}

void source_label_free(source_label_t *label) {
    buffer_free(&label->file_name);
    buffer_free(&label->heading);
}

void source_with_heading(const char *source, const source_label_t *label, buffer_t *out) {
    static const char glsl_version[] = "#version", comment_end[] = "*/\n";
    const char *comment = source;
    if (strncmp(source, glsl_version, strlen(glsl_version)) == 0)
        comment += strcspn(source, "/");
    const char *end = strncmp(comment, "/*", 2) == 0 ? strstr(comment, comment_end) : NULL;
    const size_t head_size = end ? (size_t)(end - source) + strlen(comment_end) : 0;
    buffer_append(out, source, head_size);
    if (end)
        buffer_append(out, label->heading.data, label->heading.size);
    buffer_append(out, source + head_size, strlen(source + head_size));
}
