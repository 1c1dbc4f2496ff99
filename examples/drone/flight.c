/* The flight loop. It prints a line for each frame, and starts afresh after any error. */
#include "drone.h"

int fly(cl_uchar *frame, int frames)
{
    cl_int status = tracker_open();
    for (int number = 0; number < frames; number++) {
        struct steering steering;
        world_capture(frame);
        cl_uint before = board_effort();
        for (int failures = 1; status || (status = tracker_find(frame, &steering)); failures++) {
            /* A real drone would hover here. */
            print("error=", status);
            board_print("\n");
            tracker_close();
            if (failures == MOST_FAILURES)
                return 1;
            status = tracker_open();
        }
        cl_uint effort = board_effort() - before;
        print("frame=", number);
        print(" x=", steering.x);
        print(" y=", steering.y);
        print(" radius=", steering.radius);
        print(" right=", steering.right);
        print(" down=", steering.down);
        print(" effort=", (cl_int)effort);
        board_print("\n");
        board_save(frame);
        world_move(&steering);
    }
    tracker_close();
    return 0;
}
