/* Prints the size of each of the camera's frames in nano's code, with no header or command. */
#include "../nano/src/nano.h"
#include "drone.h"

int fly(cl_uchar *frame, int frames)
{
    nano.measuring = true;
    while (frames--) {
        board_capture(frame);
        nano.measured = 0;
        nano_put_coded(frame, FRAME_BYTES);
        print("bytes=", nano.measured);
        board_print("\n");
    }
    return 0;
}
