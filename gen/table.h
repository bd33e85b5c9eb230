/* Writes the C source of a kernel library's table. */
#ifndef GEN_TABLE_H
#define GEN_TABLE_H

#include "gen/generator.h"

/* A plan as it is shipped. */
typedef struct {
    short_name signature;
    char name[64];
    opscope_target target;
    const architecture *arch;
    size_t largest_m;
    draft draft;
    buffer objects[MOST_UNITS];
} library_plan;

/* In the order that opscope_table.h asks for. */
typedef struct {
    size_t count;
    library_plan *plans;
} kernel_library;

void library_plan_free(library_plan *plan);
void kernel_library_free(kernel_library *library);

/* The source includes opscope_table.h, and defines `symbol`. */
status table_source(const kernel_library *library, const char *symbol, buffer *out);

/* Defines the module that the table expects for one unit of a GPU plan. It needs that header too.
 */
status module_source(const library_plan *plan, size_t unit, const opscope_module *module,
                     buffer *out);

#endif
