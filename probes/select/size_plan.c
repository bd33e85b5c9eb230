/* Reads a size limit, counts bytes against it, and estimates how sensitive each tensor is. */
#include "probes/select/size_plan.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "probes/select/size_allocation.h"
#include "runtime/weights_file.h"
#include "weights/formats/names.h"

/* 0 if it is no unit of bytes. */
static double bytes_in(const char *unit) {
    static const char prefixes[] = "KMGT";
    if (!*unit || strcasecmp(unit, "B") == 0)
        return 1;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit));
    const bool is_binary = strcasecmp(unit + 1, "iB") == 0;
    if (!prefix || !(is_binary || !unit[1] || strcasecmp(unit + 1, "B") == 0))
        return 0;
    return pow(is_binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
}

status_t size_limit_parse(const char *text, size_limit_t *out) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* a host may have set another */
    char *unit;
    const double number = strtod_l(text, &unit, plain);
    freelocale(plain);
    unit += strspn(unit, " ");
    out->is_per_weight = strcasecmp(unit, "bpw") == 0;
    out->amount = out->is_per_weight ? number : number * bytes_in(unit);
    if (!(out->amount > 0 && out->amount < 0x1p62))
        return FAIL(BAD_INPUT,
                    "'%s' is not a size; write bytes, as in 90M, 1.5G or 512MiB, or bits a weight, "
                    "as in 4.5bpw",
                    text);
    return OK;
}

status_t size_plan_create(size_t count, size_limit_t limit, size_plan_t *out) {
    *out = (size_plan_t){.limit = limit};
    TRY(ALLOCATE(out->tensors, count));
    out->count = count;
    return OK;
}

void size_plan_free(size_plan_t *plan) {
    for (size_t i = 0; i < plan->count; i++)
        free(plan->tensors[i].options);
    free(plan->tensors);
    *plan = (size_plan_t){0};
}

static double weights_of(const planned_tensor_t *tensor) {
    return (double)tensor->rows * (double)tensor->cols;
}

static size_t header_bytes(void) {
    return round_up(sizeof(weights_header_t), WEIGHTS_ALIGNMENT);
}

void size_plan_begin(size_plan_t *plan) {
    plan->weight_count = 0;
    for (size_t i = 0; i < plan->count; i++)
        plan->weight_count += weights_of(&plan->tensors[i]);
    const double bytes =
        plan->limit.amount * (plan->limit.is_per_weight ? plan->weight_count / 8 : 1);
    plan->max_bytes = (size_t)fmin(fmax(bytes - (double)header_bytes(), 0), 0x1p62);
}

size_t size_plan_bytes(const size_plan_t *plan, const planned_tensor_t *tensor,
                       const format_t *storage) {
    /* A record names the storage up to three times, and twice each its layout and activations. */
    enum { OTHER_TEXT = 72 };
    size_t packed = 0;
    for (size_t i = 0; i < COUNT_OF(plan->packers); i++)
        if (plan->packers[i])
            packed = max_size(packed,
                              packed_size(plan->packers[i], storage, tensor->rows, tensor->cols));
    return round_up(packed, WEIGHTS_ALIGNMENT) + sizeof(weights_record_t) + strlen(tensor->name) +
           strlen(format_name(storage).text) + 2 * strlen(format_storage_name(storage).text) +
           OTHER_TEXT + (plan->has_file_per_tensor ? header_bytes() : 0);
}

status_t size_plan_add_option(const size_plan_t *plan, planned_tensor_t *tensor,
                              size_option_t option) {
    TRY(GROW(tensor->options, tensor->option_count));
    option.bytes = size_plan_bytes(plan, tensor, &option.storage);
    tensor->options[tensor->option_count++] = option;
    return OK;
}

/* The first part of a name that is a number, as in layers.12.mlp or blk.12.attn_q; or -1. */
static long block_number(const char *name) {
    for (const char *part = name;; part += strcspn(part, ".") + 1) {
        const size_t length = strcspn(part, ".");
        if (length && length < 6 && strspn(part, "0123456789") == length)
            return strtol(part, NULL, 10);
        if (!part[length])
            return -1;
    }
}

/* How much a weight counts, going by what transformers have in common. A layer's loss grows more
 * slowly than its size, so small ones deserve more bits. The first and the last block, and the
 * head, have little between them and the ends of the model. A small table is added to every token.
 */
static double usual_sensitivity(const size_plan_t *plan, const planned_tensor_t *tensor,
                                double typical_weights, long last_block) {
    static const double end_block = 3, head = 4, small_table = 100, small_table_share = 0.02;
    const double weights = weights_of(tensor);
    if (tensor->role == ROLE_HEAD)
        return head * weights;
    if (tensor->role == ROLE_TABLE)
        return (weights < small_table_share * plan->weight_count ? small_table : 1) * weights;
    const long block = block_number(tensor->name);
    return (block == 0 || (block > 0 && block == last_block) ? end_block : 1) * weights *
           sqrt(sqrt(typical_weights / weights));
}

static void usual_sensitivities(const size_plan_t *plan, double *out) {
    long last_block = -1;
    double layer_weights = 0, squares = 0;
    for (const planned_tensor_t *tensor = plan->tensors; tensor < plan->tensors + plan->count;
         tensor++) {
        const long block = block_number(tensor->name);
        last_block = block > last_block ? block : last_block;
        if (tensor->role == ROLE_LAYER) {
            layer_weights += weights_of(tensor);
            squares += weights_of(tensor) * weights_of(tensor);
        }
    }
    for (size_t i = 0; i < plan->count; i++)
        out[i] = usual_sensitivity(plan, &plan->tensors[i], squares / layer_weights, last_block);
}

/* A tensor that the samples never reached gets its usual sensitivity, in the others' units. One
 * that they barely reached gets a share of that. */
static status_t settle_sensitivities(size_plan_t *plan) {
    static const double min_share = 0.1;
    AUTO_FREE double *usual = NULL;
    TRY(ALLOCATE(usual, 2 * plan->count));
    usual_sensitivities(plan, usual);
    double *ratios = usual + plan->count;
    size_t measured_count = 0;
    for (size_t i = 0; i < plan->count; i++)
        if (plan->tensors[i].sensitivity > 0)
            ratios[measured_count++] = plan->tensors[i].sensitivity / usual[i];
    const double unit = measured_count ? select_nth(ratios, measured_count, measured_count / 2) : 1;
    for (size_t i = 0; i < plan->count; i++) {
        double *sensitivity = &plan->tensors[i].sensitivity;
        *sensitivity =
            *sensitivity > 0 ? fmax(*sensitivity / unit, min_share * usual[i]) : usual[i];
    }
    return OK;
}

status_t size_plan_allocate(size_plan_t *plan) {
    const size_t smallest = choose_smallest_options(plan);
    if (smallest > plan->max_bytes) {
        const double bytes = (double)(smallest + header_bytes());
        return FAIL(BAD_INPUT,
                    "the weights cannot be made that small; the smallest possible size is %.0f "
                    "bytes, which is %.3fM, or %.3fbpw",
                    bytes, ceil(bytes / 1e3) / 1e3, ceil(8e3 * bytes / plan->weight_count) / 1e3);
    }
    TRY(settle_sensitivities(plan));
    return choose_best_options(plan);
}
