/* A session's execution provider. */
#ifndef INTEGRATIONS_ONNXRUNTIME_PROVIDER_H
#define INTEGRATIONS_ONNXRUNTIME_PROVIDER_H

#include "integrations/onnxruntime/host.h"

/* The name and the logger must outlive it. BAD_INPUT names an option that is wrong. */
status_t provider_create(const char *name, const OrtSessionOptions *session,
                         const OrtLogger *logger, OrtEp **out);

/* NULL is allowed. */
void provider_destroy(OrtEp *ep);

#endif
