/* The limits that a container, or any other control group, sets on this process. Threads beyond its
 * share of the CPUs would use that up early in each period, and then all be stopped until the next.
 */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cpu.h"

/* Leaves `numbers` as it is if the file is missing. What is no number reads as 0. */
static void read_two_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[PATH_MAX], line[64], *rest = line;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file))
        for (int i = 0; i < 2; i++)
            numbers[i] = strtoll(rest, &rest, 10);
    fclose(file);
}

/* cgroup v2 has the time and its period in one file, and v1 in two. No limit is "max" in v2 and -1
 * in v1. */
static uint64_t cpus_of_group(const char *folder) {
    long long numbers[3] = {0};
    read_two_numbers(folder, "cpu.max", numbers);
    read_two_numbers(folder, "cpu.cfs_quota_us", numbers);
    read_two_numbers(folder, "cpu.cfs_period_us", numbers + 1);
    if (numbers[0] <= 0 || numbers[1] <= 0)
        return UINT64_MAX;
    return (uint64_t)(numbers[0] - 1) / (uint64_t)numbers[1] + 1;
}

/* Every group above this one limits it too. A container may see only its own, as the top. */
static uint64_t quota_with_ancestors(const char *mounts, const char *controllers, const char *group,
                                     opscope_quota_reader *quota_of_group) {
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/%s%s", mounts, controllers, group) >=
        (int)sizeof folder)
        return UINT64_MAX;
    const char *top_end = folder + strlen(folder) - strlen(group);
    uint64_t min_quota = UINT64_MAX;
    for (char *end = folder + strlen(folder); end >= top_end; end = strrchr(folder, '/')) {
        *end = '\0';
        const uint64_t quota = quota_of_group(folder);
        min_quota = quota < min_quota ? quota : min_quota;
    }
    return min_quota;
}

static bool lists(const char *controllers, const char *controller) {
    char list[256], item[32];
    snprintf(item, sizeof item, ",%s,", controller);
    snprintf(list, sizeof list, ",%.250s,", controllers);
    return strstr(list, item);
}

uint64_t opscope_cgroup_quota(const char *memberships, const char *mounts, const char *controller,
                              opscope_quota_reader *quota_of_group) {
    uint64_t min_quota = UINT64_MAX;
    FILE *file = fopen(memberships, "re");
    if (!file)
        return min_quota;
    /* A line is NUMBER:CONTROLLERS:GROUP. Version 2 lists no controllers, and version 1 has a
     * link for each. A group above the top, as seen from a namespace, cannot be read. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group || strncmp(group, "/..", 3) == 0 ||
            (*controllers && !lists(controllers, controller)))
            continue;
        const uint64_t quota =
            quota_with_ancestors(mounts, *controllers ? controller : "", group, quota_of_group);
        min_quota = quota < min_quota ? quota : min_quota;
    }
    fclose(file);
    return min_quota;
}

uint32_t opscope_cpu_quota(const char *memberships, const char *mounts) {
    const uint64_t cpus = opscope_cgroup_quota(memberships, mounts, "cpu", cpus_of_group);
    return cpus < UINT32_MAX ? (uint32_t)cpus : UINT32_MAX;
}
