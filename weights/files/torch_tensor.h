/* One tensor of a PyTorch checkpoint, from the call by which its pickle would rebuild it. */
#ifndef WEIGHTS_FILES_TORCH_TENSOR_H
#define WEIGHTS_FILES_TORCH_TENSOR_H

#include "weights/files/pickle.h"
#include "weights/files/zip_archive.h"

/* An archive's storages, each of which is read once, however many tensors share it. */
typedef struct {
    zip_archive_t *archive;
    tensor_file_t *file;
    path_t folder; /* within the archive */
    bool big_endian;
    mapped_file_t *members; /* those that have been read */
    size_t viewed_bytes;    /* by all the tensors so far */
} torch_storages_t;

/* `pickle_member` is the name of the archive's pickle. */
status_t torch_storages_open(zip_archive_t *archive, const char *pickle_member, tensor_file_t *file,
                             torch_storages_t *out);
void torch_storages_free(torch_storages_t *storages);

/* Whether it is one of the functions, storage classes and dtypes that dense tensors need. */
bool is_tensor_global(const char *name);

/* Gives the tensor in C order: where it lies if it is contiguous, and else as a copy. */
status_t torch_tensor_read(torch_storages_t *storages, const pickle_value_t *call,
                           stored_tensor_t *out);

#endif
