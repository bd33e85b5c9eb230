/* The CPU back end's list of extra buffer types, which is C++. `accessor` is host_t's. */
#ifndef INTEGRATIONS_GGML_HOOKS_H
#define INTEGRATIONS_GGML_HOOKS_H

#include <ggml-backend-impl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Puts the type first, with a context that calls nodes.h. False if one of its name is there. */
bool hooks_add(void *accessor, ggml_backend_buffer_type_t type);
void hooks_remove(void *accessor);

#ifdef __cplusplus
}
#endif

#endif
