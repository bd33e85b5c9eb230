/* --max-size: assigns every tensor a storage before any is built. */
#ifndef PIPELINE_SIZES_H
#define PIPELINE_SIZES_H

#include "pipeline/requests.h"

/* Does nothing if there is no limit. A tensor whose override has a format or a budget keeps that,
 * and counts toward the limit. The assignment is cached. */
status_t assign_storages(request_list_t *requests);

#endif
