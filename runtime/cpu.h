/* Describes the CPU that this process runs on. */
#ifndef RUNTIME_CPU_H
#define RUNTIME_CPU_H

#include <stddef.h>
#include <stdint.h>

/* The OPSCOPE_CPU_ bits that both the processor and the operating system support. */
uint64_t opscope_cpu_features(void);

/* How many CPUs the process may run on, or its cgroup quota if that is less. */
uint32_t opscope_cpu_count(void);

/* The control groups' limit on CPU time, in CPUs and rounded up; UINT32_MAX if there is none.
 * The paths are those of /proc/self/cgroup and /sys/fs/cgroup. */
uint32_t opscope_cpu_quota(const char *memberships, const char *mounts);

/* The same for any controller: the least that `quota_of_group` finds in the folder of this
 * process's group, or of one above it. UINT64_MAX means no limit. */
typedef uint64_t opscope_quota_reader(const char *folder);
uint64_t opscope_cgroup_quota(const char *memberships, const char *mounts, const char *controller,
                              opscope_quota_reader *quota_of_group);

/* The maker's name for the processor with its model numbers, for reports and cache keys. */
void opscope_cpu_name(char *name, size_t size);

size_t opscope_cpu_cache_bytes(void);

#endif
