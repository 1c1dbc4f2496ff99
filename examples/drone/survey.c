/* The survey loop. It names what is in each frame, and captures and sends the next frames while the
 * server works on the last. An error loses the frames in flight, and the loop starts afresh. */
#include "drone.h"

static struct flight {
    cl_event done;
    cl_uint began;
    struct sighting sighting;
} flights[IN_FLIGHT];

/* `effort` is what the board spent since the answer before, and `delay` since this capture. */
static void report(int number, const struct flight *flight)
{
    static cl_uint earlier;
    cl_uint now = board_effort();
    print("frame=", number);
    print(" kind=", flight->sighting.kind);
    print(" permille=", flight->sighting.permille);
    print(" effort=", (cl_int)(now - (number ? earlier : flight->began)));
    print(" delay=", (cl_int)(now - flight->began));
    board_print(" name=");
    board_print(flight->sighting.name);
    board_print("\n");
    earlier = now;
}

int fly(cl_uchar *slots, int frames)
{
    cl_int status = classifier_open();
    for (int sent = 0, answered = 0, failures = 0; answered < frames;) {
        if (status) {
            print("error=", status);
            board_print("\n");
            classifier_close();
            if (++failures == MOST_FAILURES)
                return 1;
            answered = sent;
            status = classifier_open();
        } else if (sent < frames && sent - answered < IN_FLIGHT) {
            struct flight *flight = &flights[sent % IN_FLIGHT];
            cl_uchar *frame = slots + sent++ % IN_FLIGHT * FRAME_BYTES;
            flight->began = board_effort();
            board_capture(frame);
            status = classifier_start(frame, &flight->sighting, &flight->done);
        } else {
            struct flight *flight = &flights[answered % IN_FLIGHT];
            if (clWaitForEvents(1, &flight->done)) {
                clGetEventInfo(flight->done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                               &status, NULL);
            } else {
                report(answered++, flight);
                failures = 0;
            }
            clReleaseEvent(flight->done);
        }
    }
    classifier_close();
    return 0;
}
