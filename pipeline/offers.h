/* The formats that an existing kernel library has plans for, to which new weights can be held. */
#ifndef PIPELINE_OFFERS_H
#define PIPELINE_OFFERS_H

#include "probes/select/choice.h"
#include "tuner/search/tuning.h"
#include "weights/import/selection.h"

typedef struct {
    const char *folder; /* NULL if there is no library, and then any format may be chosen */
    const target *const *targets;
    json_t *by_shape; /* lists of signatures */
} library_offers;

/* Reads the library's manifest, and runs none of its code. `targets` is by opscope_target. */
status offers_read(const char *folder, const target *const *targets, library_offers *out);
void offers_free(library_offers *subject);

/* Those that serve every target, with the activations of the first; for the caller to free. A
 * library that has none is bad input. */
status offers_for(const library_offers *library, const layer *subject, offer **offers,
                  size_t *count);

/* Adds to a key what the library has for a layer. */
digest with_offers(const library_offers *library, const layer *subject, digest key);

/* Replaces `rounding` if the library has this format only with other activations. False if it does
 * not have the format. */
bool offered_activations(const library_offers *library, const layer *subject, const format *stored,
                         const target *wanted, activations *rounding);

#endif
