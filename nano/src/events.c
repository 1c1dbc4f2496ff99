/* Events and waiting. All queues share one order, so an event is only a command's number: it
 * takes no memory, and a wait list needs checking but no sending. */
#include "nano.h"

/* A handle holds 31 bits of the number, above a bit that keeps it from being NULL. */
static uint32_t age(cl_event event)
{
    return (nano.sent - (uint32_t)((uintptr_t)event >> 1)) & INT32_MAX;
}

static bool is_event(cl_event event)
{
    return (uintptr_t)event & 1 && age(event) < nano.events;
}

cl_int nano_enter_queue(cl_command_queue queue, cl_uint waits, const cl_event *wait_list)
{
    cl_int status = nano_enter(QUEUE, queue, CL_INVALID_COMMAND_QUEUE);
    if (status)
        return status;
    if (!waits != !wait_list)
        return CL_INVALID_EVENT_WAIT_LIST;
    while (waits--)
        if (!is_event(*wait_list++))
            return CL_INVALID_EVENT_WAIT_LIST;
    return CL_SUCCESS;
}

cl_int nano_enqueued(bool blocking, cl_event *event)
{
    if (blocking)
        nano_wait(nano.sent);
    if (event && !nano.status)
        *event = nano_handle(nano.sent << 1 | 1);
    return nano.status;
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, cl_uint waits, const cl_event *wait_list,
                                   cl_event *event)
{
    cl_int status = nano_enter_queue(queue, waits, wait_list);
    return status ? status : nano_enqueued(false, event);
}

cl_int clFlush(cl_command_queue queue)
{
    cl_int status = nano_enter_queue(queue, 0, NULL);
    return status ? status : nano_flush();
}

cl_int clFinish(cl_command_queue queue)
{
    cl_int status = nano_enter_queue(queue, 0, NULL);
    return status ? status : nano_wait(nano.sent);
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events)
{
    uint32_t youngest = UINT32_MAX;
    if (!count || !events)
        return CL_INVALID_VALUE;
    for (; count--; events++) {
        if (!is_event(*events))
            return CL_INVALID_EVENT;
        if (age(*events) < youngest)
            youngest = age(*events);
    }
    nano.patience = nano.config->timeout;
    nano_wait(nano.sent - youngest);
    return nano_is_done(nano.sent - youngest) ? CL_SUCCESS
                                              : CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
}

cl_int clGetEventInfo(cl_event event, cl_event_info query, size_t room, void *value, size_t *size)
{
    if (!is_event(event))
        return CL_INVALID_EVENT;
    if (query != CL_EVENT_COMMAND_EXECUTION_STATUS)
        return CL_INVALID_VALUE;
    uint32_t number = nano.sent - age(event);
    nano.patience = nano.config->timeout;
    if (!nano_is_done(number))
        nano_poll();
    cl_int status = nano_is_done(number) ? CL_COMPLETE : nano.status ? nano.status : CL_SUBMITTED;
    return nano_give_info(&status, sizeof status, room, value, size);
}

cl_int clRetainEvent(cl_event event)
{
    return is_event(event) ? CL_SUCCESS : CL_INVALID_EVENT;
}

cl_int clReleaseEvent(cl_event event)
{
    return clRetainEvent(event);
}
