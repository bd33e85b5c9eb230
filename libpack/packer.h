/* What the packer shares with the plug-ins: the formats that kernel libraries have plans for. */
#ifndef LIBPACK_PACKER_H
#define LIBPACK_PACKER_H

#include "weights/layout/packer.h"
#include "weights/quantize/available_formats.h"

typedef struct {
    opscope_target target;
    size_t rows, cols; /* 0 takes every shape */
    const char *arch;  /* this and the next are as in an opscope_device */
    uint64_t io_types;
} plan_filter_t;

typedef struct {
    available_format_list_t exact, open; /* of the plans for the very shape, and for any */
    const packer_t *packer;              /* the target's; NULL while both lists are empty */
} plan_formats_t;

/* Adds those of the table's plans that pass the filter. `formats` starts as zeros. */
status_t plan_formats_add(const opscope_kernel_table *table, const plan_filter_t *filter,
                          plan_formats_t *formats);
void plan_formats_free(plan_formats_t *formats);

#endif
