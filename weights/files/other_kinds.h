/* Names the files that people pass by mistake, or in the hope that they can be read, and says how
 * to convert each. */
#ifndef WEIGHTS_FILES_OTHER_KINDS_H
#define WEIGHTS_FILES_OTHER_KINDS_H

#include "weights/files/zip_archive.h"

/* Each is OK if it does not know the kind. */
status_t refuse_other_kinds(const mapped_file_t *map);
status_t refuse_other_archives(const zip_archive_t *archive);

#endif
