/* run_library.c: run_library LIBRARY WORD... loads a library, and calls its `main`. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    int (*its_main)(int, char **) = library ? (int (*)(int, char **))dlsym(library, "main") : NULL;
    if (its_main) return its_main(argc - 1, argv + 1);
    fprintf(stderr, "%s\n", dlerror());
    return 2;
}
