/* What the host sends to the qemu guest for each launch. Both are 64-bit and little-endian. */
#include <stdint.h>

/* The guest's descriptors: requests come, and a byte goes back for each; and the file that holds
 * every buffer. */
enum { GUEST_CHANNEL = 0, GUEST_MEMORY = 1 };

/* A struct opscope_cpu_launch is this many words, of which these are addresses. */
enum { LAUNCH_WORDS = 26, LAUNCH_ADDRESSES = 7 };
static const int address_words[LAUNCH_ADDRESSES] = {0, 1, 2, 3, 4, 9, 10};

/* Whole pages of that file. */
typedef struct {
    uint64_t offset, size, is_writable;
} guest_pages;

typedef struct {
    uint64_t launch[LAUNCH_WORDS];       /* each address counts from the start of its pages */
    guest_pages pages[LAUNCH_ADDRESSES]; /* none for a null address */
    int64_t step, tasks, chunks;
} guest_request;
