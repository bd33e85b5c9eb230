/* Parsers for option values, each for an option's `parse`. */
#ifndef CLI_OPTION_VALUES_H
#define CLI_OPTION_VALUES_H

#include "weights/import/selection.h"

enum { MAX_LISTED_BATCHES = 32 };

typedef struct {
    size_t count, sizes[MAX_LISTED_BATCHES]; /* rising, with no repeats */
} batch_list_t;

/* Up to 16, memory and arithmetic take about as long, so the best tile changes quickly with M. */
#define DEFAULT_BATCH_SIZES {6, {1, 4, 8, 16, 64, 512}}
#define DEFAULT_BATCHES ((batch_list_t)DEFAULT_BATCH_SIZES)
#define DEFAULT_BATCHES_TEXT "1,4,8,16,64,512"

status_t parse_whole_number(const char *text, size_t min, size_t max, size_t *out);
status_t parse_real_number(const char *text, double *out); /* finite and not negative */

status_t parse_threads(const char *text, void *size);
status_t parse_device(const char *text, void *size);
status_t parse_batches(const char *text, void *list);
status_t parse_shape(const char *text, void *layout);
status_t parse_dtype(const char *text, void *layout);
status_t parse_effort(const char *text, void *level);
status_t parse_require_verified(const char *text, void *destination);
status_t parse_io_type(const char *text, void *type);
/* Each sets its part of a choice_options. */
status_t parse_format(const char *text, void *options);
status_t parse_max_error(const char *text, void *options);
status_t parse_activations(const char *text, void *options);

/* Both add to a text_list, whose items are then the caller's to free with text_list_free. */
status_t parse_repeated_text(const char *text, void *list);
status_t parse_comma_list(const char *text, void *list);
void text_list_free(text_list_t *list);

/* Gives the index of `text` in `keywords`, which ends with NULL. */
status_t parse_keyword(const char *text, const char *const *keywords, size_t *index);

#endif
