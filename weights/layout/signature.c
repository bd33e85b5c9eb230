/* Writes and parses the signatures of plans. */
#include <stdio.h>
#include <string.h>

#include "weights/layout/packer.h"

short_name_t weights_signature(const packer_t *packer, const format_t *format, size_t n, size_t k,
                               const activations_t *activations) {
    short_name_t signature = {0};
    name_append(&signature, "%s %s %zux%zu %s", packer->layout, format_storage_name(format).text, n,
                k, activations_name(activations).text);
    return signature;
}

short_name_t open_signature(const packer_t *packer, const format_t *format,
                            const activations_t *activations) {
    format_t open = *format;
    open.inner_dim = 0;
    short_name_t signature = {0};
    name_append(&signature, "%s %s *x* %s", packer->layout, format_storage_name(&open).text,
                activations_name(activations).text);
    return signature;
}

static bool is_dimension(size_t size) {
    return size > 0 && size <= MAX_DIMENSION;
}

static status_t parse_exact(const char *signature, signature_parts_t *out) {
    char layout[32], storage[128], n[10], k[10], activations[32];
    int end = 0;
    if (sscanf(signature, "%31s %127s %9[0-9]x%9[0-9] %31s%n", layout, storage, n, k, activations,
               &end) != 5 ||
        signature[end])
        return FAIL(BAD_INPUT, "'%s' is not a plan's signature", signature);
    TRY(packer_find(layout, &out->packer));
    TRY(format_parse_storage(storage, &out->format));
    TRY(activations_parse(activations, &out->activations));
    out->n = strtoul(n, NULL, 10);
    out->k = strtoul(k, NULL, 10);
    if (!is_dimension(out->n) || !is_dimension(out->k) || out->format.inner_dim > MAX_DIMENSION)
        return FAIL(BAD_INPUT, "the signature '%s' has an impossible shape", signature);
    return OK;
}

status_t signature_parse(const char *signature, signature_parts_t *out) {
    if (!strstr(signature, " *x* "))
        return parse_exact(signature, out);
    short_name_t example = {0};
    for (const char *next = signature; *next; next++)
        name_append(&example, "%c", *next == '*' ? '1' : *next);
    TRY(parse_exact(example.text, out));
    out->n = out->k = out->format.inner_dim = 0;
    if (strcmp(open_signature(out->packer, &out->format, &out->activations).text, signature) != 0)
        return FAIL(BAD_INPUT, "'%s' is not a plan's signature", signature);
    return OK;
}
