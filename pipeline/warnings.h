/* Warnings about a finished run's formats and kernels. */
#ifndef PIPELINE_WARNINGS_H
#define PIPELINE_WARNINGS_H

#include "pipeline/result.h"

/* A warning that applies to many tensors is given once, for the worst, with their count. */
status_t warn_about_result(const pipeline_result_t *result);

#endif
