/* --device list. */
#ifndef CLI_LIST_DEVICES_H
#define CLI_LIST_DEVICES_H

#include "cli/option_values.h"

/* Each device of the targets, or of all if none is named, with the architectures that it runs. */
status_t print_devices(const text_list_t *targets, bool as_json);

#endif
