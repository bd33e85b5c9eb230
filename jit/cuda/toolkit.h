/* Finds NVIDIA's libraries, which are often off the linker's path. */
#ifndef JIT_CUDA_TOOLKIT_H
#define JIT_CUDA_TOOLKIT_H

/* Opens libSTEM.so.13, or else .12; the other way round if the driver is for 12. NULL if there is
 * neither. */
void *open_toolkit_library(const char *stem);

#endif
