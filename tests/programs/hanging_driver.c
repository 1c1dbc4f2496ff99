/* A driver that never finishes loading. It leaves its process's id in the file that HUNG names. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void hang(void) {
    FILE *file = fopen(getenv("HUNG"), "w");
    fprintf(file, "%d", getpid());
    fclose(file);
    for (;;) pause();
}
