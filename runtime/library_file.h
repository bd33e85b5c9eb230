/* Finds a bundle's shared libraries, and checks them before they are loaded. The Python package
 * has a copy of this, since it loads the bundle's runtime too. */
#ifndef RUNTIME_LIBRARY_FILE_H
#define RUNTIME_LIBRARY_FILE_H

#include <limits.h>

#include "runtime/opscope.h"

/* libopscope-pack is in the same folder as kernel libraries, so none of them may have its name. */
#define PACKER_NAME "pack"

#define KERNEL_LIBRARY_PREFIX "libopscope-"
#define KERNEL_LIBRARY_SUFFIX ".so"

/* The name of the one file like lib/libopscope-NAME.so. On success, the path of any file in lib/
 * fits PATH_MAX. */
opscope_status opscope_find_kernel_library(const char *folder, char file_name[NAME_MAX + 1]);

/* OPSCOPE_BAD_FILE if that file in lib/ is damaged. Its seal decides, or if it has none, its digest
 * in the folder's manifest. With neither, only truncation shows. */
opscope_status opscope_check_library(const char *folder, const char *file_name);

#endif
