/* Finds the functions of a library that was loaded at run time. */
#ifndef RUNTIME_FUNCTIONS_H
#define RUNTIME_FUNCTIONS_H

#include <stddef.h>

/* A function's name in a library, and where its address goes in a struct. */
typedef struct {
    const char *name;
    size_t offset;
} library_function_t;

/* Fills a struct from a list that ends with no name. Returns the first name missing, or NULL. */
const char *opscope_find_functions(void *library, const library_function_t *list, void *functions);

#endif
