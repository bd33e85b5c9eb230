/* Three examples as one program, each with its main renamed after its target.
 * Usage: picker WEIGHTS TARGET... */
#include <string.h>

int cpu_main(int argc, char **argv);
int cuda_main(int argc, char **argv);
int vulkan_main(int argc, char **argv);

int main(int argc, char **argv) {
    int failed = 0;
    for (int i = 2; i < argc && !failed; i++)
        failed = strcmp(argv[i], "cuda") == 0     ? cuda_main(2, argv)
                 : strcmp(argv[i], "vulkan") == 0 ? vulkan_main(2, argv)
                                                  : cpu_main(2, argv);
    return failed;
}
