/* What fitting takes from its surroundings, where those are someone else's program. */
#ifndef LIBPACK_EMBEDDING_H
#define LIBPACK_EMBEDDING_H

#include "libpack/opscope_pack.h"

/* This thread's parallel loops run as `options` say, or on this thread alone after NULL. */
void lend_threads(const opscope_pack_options *options);

#endif
