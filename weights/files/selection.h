/* Which tensors of a file are weight matrices that the user asked for. */
#ifndef WEIGHTS_FILES_SELECTION_H
#define WEIGHTS_FILES_SELECTION_H

#include "weights/files/tensor_file.h"

typedef struct {
    size_t count;
    const char **items;
} text_list;

typedef struct {
    const char *path;
    raw_layout raw;
    text_list names, excluded; /* globs; no names means every matrix */
    bool transpose;
} weights_request;

typedef struct {
    tensor_file file;
    bool transpose;
    size_t count;
    const stored_tensor **tensors;
} selection;

/* Selecting nothing, or naming something that is no matrix, is bad input. */
status selection_open(const weights_request *request, selection *out);
void selection_close(selection *subject);

/* Refuses NaN and infinities. */
status selection_load(const selection *subject, size_t index, matrix *out);

#endif
