/* What the targets that read models share. */
#ifndef TESTS_FUZZ_MODELS_H
#define TESTS_FUZZ_MODELS_H

#include "tests/fuzz/support.h"
#include "weights/import/selection.h"

void read_rows(const row_reader_t *reader);

/* As opscope-gen would, as far as the rows' values. */
void read_model(const weights_request_t *request);

#endif
