/* The provider's options. docs/reference/onnxruntime.md lists them. */
#ifndef INTEGRATIONS_ONNXRUNTIME_OPTIONS_H
#define INTEGRATIONS_ONNXRUNTIME_OPTIONS_H

#include "integrations/onnxruntime/host.h"
#include "integrations/packing.h"

typedef struct {
    choice_options_t choice; /* for float weights */
    bool has_accuracy_level;
    unsigned accuracy_level;    /* in place of each MatMulNBits node's own */
    unsigned load_threads;      /* 0 means one per usable CPU */
    buffer_t exclude;           /* patterns, each ended by a NUL */
    OrtSessionOptions *session; /* a copy of the session's own */
} options_t;

/* ONNX Runtime keeps them among the session's entries, under the provider's name. BAD_INPUT names
 * one that is unknown or wrong. The caller frees `out`, even after a failure. */
status_t options_read(const OrtSessionOptions *session, const char *provider_name,
                      const library_list_t *libraries, options_t *out);
void options_free(options_t *options);

bool is_excluded(const options_t *options, const char *name);

/* Whether the caller gave an initializer of this name to the session with AddInitializer. The graph
 * still shows the model's values for it, and calls them constant. True if that cannot be told. */
bool is_supplied_by_caller(const options_t *options, const char *name);

#endif
