/* Writes the C source of a kernel library's table. */
#ifndef GEN_TABLE_H
#define GEN_TABLE_H

#include "gen/generator.h"

/* A compiled plan, as it goes into a kernel library. */
typedef struct {
    short_name_t signature;
    char name[64];
    opscope_target target;
    const architecture_t *arch;
    size_t tuned_batch; /* the M that it was tuned for; 0 for a fallback, which was not tuned */
    size_t largest_m;
    generated_plan_t generated;
    buffer_t objects[MAX_UNITS];
} library_plan_t;

/* In the order that opscope_table.h asks for. */
typedef struct {
    size_t count;
    library_plan_t *plans;
} kernel_library_t;

void library_plan_free(library_plan_t *plan);
void kernel_library_free(kernel_library_t *library);

/* The source includes opscope_table.h, and defines `symbol`. */
status_t table_source(const kernel_library_t *library, const char *symbol, buffer_t *out);

/* Defines the module that the table refers to for one unit of a GPU plan. This source includes
 * opscope_table.h too. */
status_t module_source(const library_plan_t *plan, size_t unit, const opscope_module *module,
                       buffer_t *out);

#endif
