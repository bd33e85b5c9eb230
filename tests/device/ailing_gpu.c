/* Makes the simulator a GPU with something amiss, by standing in for some of its functions.
 * $FAILING_CALL names one of them, and $FAILING_RESULT is the CUresult that it then returns.
 * $MULTIPROCESSORS is how many SMs the GPU has. $LAUNCH_LOG gets a line for each launch: its
 * blocks, and whether it may overlap the one before. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MULTIPROCESSOR_COUNT = 16 };

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream, *attributes;
    unsigned attribute_count;
} launch_config_t;

int real_init(unsigned flags);
int real_load(void **module, const void *image);
int real_launch(const launch_config_t *config, void *function, void **parameters, void **extra);
int real_attribute(int *value, int attribute, int device);

static int number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static int planted_failure(const char *call) {
    const char *failing = getenv("FAILING_CALL");
    return failing && strcmp(failing, call) == 0 ? number_in("FAILING_RESULT") : 0;
}

int cuInit(unsigned flags) {
    const int failure = planted_failure(__func__);
    return failure ? failure : real_init(flags);
}

int cuModuleLoadData(void **module, const void *image) {
    const int failure = planted_failure(__func__);
    return failure ? failure : real_load(module, image);
}

int cuLaunchKernelEx(const launch_config_t *config, void *function, void **parameters,
                     void **extra) {
    const char *name = getenv("LAUNCH_LOG");
    FILE *log = name ? fopen(name, "a") : NULL;
    if (log) {
        fprintf(log, "%u %u\n", config->grid[0], config->attribute_count);
        fclose(log);
    }
    const int failure = planted_failure(__func__);
    return failure ? failure : real_launch(config, function, parameters, extra);
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const int result = real_attribute(value, attribute, device);
    if (attribute == MULTIPROCESSOR_COUNT && number_in("MULTIPROCESSORS"))
        *value = number_in("MULTIPROCESSORS");
    return result;
}
