/* ONNX models. Only programs that read models link this, and with it protobuf-c. */
#ifndef WEIGHTS_FILES_ONNX_H
#define WEIGHTS_FILES_ONNX_H

#include "weights/files/tensor_file.h"

/* Adds the initializers and constants of every graph and subgraph, and fills in the file's uses. A
 * name that another subgraph has used gets a suffix, as in NAME#2. */
model_reader_t onnx_read;

#endif
