/* Chooses how activations are quantized. */
#ifndef PROBES_SELECT_ACTIVATION_CHOICE_H
#define PROBES_SELECT_ACTIVATION_CHOICE_H

#include "probes/select/format_search.h"

/* For a choice that has its format and its errors. With calibration data it may raise the reported
 * output error. */
status_t choose_activations(format_search_t *search);

#endif
