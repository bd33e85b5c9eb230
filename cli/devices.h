/* --device list. */
#ifndef CLI_DEVICES_H
#define CLI_DEVICES_H

#include "cli/values.h"

/* Each device of the targets, or of all if none is named, with the architectures that it runs. */
status print_devices(const text_list *targets, bool as_json);

#endif
