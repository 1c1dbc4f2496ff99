/* A camera for the drone that shows one photograph: the grey bytes in the file that PHOTO names. */
#include <stdio.h>
#include <stdlib.h>

#include "drone.h"

void world_capture(cl_uchar *frame)
{
    FILE *file = fopen(getenv("PHOTO"), "rb");
    if (!file || fread(frame, FRAME_BYTES, 1, file) != 1)
        exit(2);
    fclose(file);
}

void world_move(const struct steering *steering)
{
    (void)steering;
}
