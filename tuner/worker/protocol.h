/* What the tuner and its worker say to each other. Both are the same program, so structs cross as
 * they are. A request is followed by the items listed for its kind, and answered by a reply and, on
 * success, the answer's items. */
#ifndef TUNER_WORKER_PROTOCOL_H
#define TUNER_WORKER_PROTOCOL_H

#include "tuner/timing/timing.h"

typedef enum {
    OPEN_DEVICE, /* a device; this comes first */
    SET_WEIGHTS, /* a descriptor of `count` shared bytes, for weight set `weights` */
    /* For each of `count` plans: its architecture's number, its descriptor, and each part's object
       after its size. */
    LOAD_PLANS,
    RUN_PLAN,     /* X as floats; answers Y as floats */
    TIME_PLANS,   /* answers a timing for each plan */
    ESTIMATE_PLAN /* answers seconds, as a double */
} request_kind_t;

typedef struct {
    size_t kind, weights, count;
    size_t n, k;
    size_t m, flags;
    tile_subset_t subset;
    timing_options_t timing;
} request_t;

typedef struct {
    status_t outcome;
    char message[MESSAGE_SIZE];
} reply_t;

#endif
