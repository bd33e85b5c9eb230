/* Shares a size limit among a model's tensors, so that its predicted loss is least.
 *
 *     create -> describe each tensor -> begin -> list each one's options -> allocate
 *
 * A tensor's loss is taken to be its sensitivity times its squared relative error. */
#ifndef PROBES_SELECT_SIZE_PLAN_H
#define PROBES_SELECT_SIZE_PLAN_H

#include "probes/select/choice.h"
#include "weights/layout/packer.h"

typedef struct {
    double amount; /* of bytes, or of bits a weight; 0 if there is no limit */
    bool is_per_weight;
} size_limit_t;

/* Such as "90M", "1.5GiB" or "4.5bpw". */
status_t size_limit_parse(const char *text, size_limit_t *out);

typedef enum {
    ROLE_LAYER,
    ROLE_HEAD, /* it gives the logits, though it may be an embedding too */
    ROLE_TABLE /* it is only looked up */
} tensor_role_t;

/* One way to store a tensor. */
typedef struct {
    format_t storage;
    size_t bytes; /* in the weights file, with its record */
    double error;
    size_t rung; /* its place in the ladder of formats that all tensors share, or NOT_A_RUNG */
    bool takes_more_outliers; /* there are kernels for any number of them */
} size_option_t;

#define NOT_A_RUNG SIZE_MAX

typedef struct {
    const char *name; /* must outlive the plan */
    size_t rows, cols;
    tensor_role_t role;
    /* The model's loss for a unit of squared relative error, as white noise in the weights, if that
     * was measured. If this is 0, it is estimated from the tensor's size, role and name. */
    double sensitivity;

    size_t option_count;
    size_option_t *options;
    size_option_t chosen;
} planned_tensor_t;

typedef struct {
    size_t count;
    planned_tensor_t *tensors;
    size_limit_t limit;
    const packer_t *packers[3]; /* the limit holds for each that is not NULL */
    bool has_file_per_tensor;

    double weight_count;
    size_t max_bytes; /* for the tensors' options together */
} size_plan_t;

status_t size_plan_create(size_t count, size_limit_t limit, size_plan_t *out);
void size_plan_free(size_plan_t *plan);

void size_plan_begin(size_plan_t *plan);

/* What a storage takes of the limit. */
size_t size_plan_bytes(const size_plan_t *plan, const planned_tensor_t *tensor,
                       const format_t *storage);

/* Gives a tensor an option. If that is its only one, it keeps that storage. */
status_t size_plan_add_option(const size_plan_t *plan, planned_tensor_t *tensor,
                              size_option_t option);

/* Sets each tensor's `chosen`. BAD_INPUT gives the smallest size, if the limit is below it. */
status_t size_plan_allocate(size_plan_t *plan);

#endif
