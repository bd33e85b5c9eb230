/* What the tuner and its worker say to each other. Both are the same program, so structs cross as
 * they are. A request is followed by the items listed for its kind, and answered by a reply and, on
 * success, the answer's items. */
#ifndef TUNER_CHECK_PROTOCOL_H
#define TUNER_CHECK_PROTOCOL_H

#include "base/status.h"

typedef enum {
    SET_WEIGHTS, /* `count` bytes, for weight set `weights` */
    LOAD_PLANS,  /* `count` times a plan_outline, then each part's object after its size */
    RUN_FIRST,   /* X as floats; answers Y as floats */
    RACE_ALL     /* answers a timing for each plan */
} request_kind;

typedef struct {
    size_t kind, weights, count;
    size_t rows, cols, threads;
    size_t m, extras;
    double seconds_each;
} request;

typedef struct {
    status outcome;
    char message[MESSAGE_SIZE];
} reply;

#endif
