/* The platform, the device, contexts and queues, and what all objects share. */
#include "nano.h"

void *nano_created(uint32_t id, cl_int result, cl_int *status)
{
    if (status)
        *status = result;
    return result ? NULL : nano_handle(id);
}

cl_int nano_retain(enum kind kind, const void *handle, cl_int invalid)
{
    struct object *object = nano_find(kind, handle);
    if (!object)
        return invalid;
    if (object->references == UINT8_MAX)
        return CL_OUT_OF_HOST_MEMORY;
    object->references++;
    return CL_SUCCESS;
}

/* This succeeds even when the session has failed, so that a program can always clear up. */
cl_int nano_release(enum kind kind, const void *handle, cl_int invalid)
{
    struct object *object = nano_find(kind, handle);
    if (!object)
        return invalid;
    nano.patience = nano.config->timeout;
    if (kind == QUEUE)
        nano_flush();
    object = nano_find(kind, handle);
    if (--object->references)
        return CL_SUCCESS;
    if (kind == BUFFER || kind == PROGRAM) {
        do {
            nano_open(kind == BUFFER ? OPEN_FREE : OPEN_FORGET);
            nano_put_number(object->id);
        } while (nano_again());
    }
    nano_remove(object);
    if (nano_only_reads_remain())
        nano_disconnect();
    return CL_SUCCESS;
}

cl_int nano_give_info(const void *bytes, size_t size, size_t room, void *value, size_t *size_out)
{
    if (value && room < size)
        return CL_INVALID_VALUE;
    if (value)
        nano_move(value, bytes, size);
    if (size_out)
        *size_out = size;
    return CL_SUCCESS;
}

cl_int nano_ask_info(uint8_t subject, uint32_t number, size_t room, void *value, size_t *size)
{
    struct answer answer;
    answer.value = value;
    answer.room = value ? room : 0;
    cl_int status = nano_ask(subject, number, NULL, &answer);
    if (status)
        return status;
    if (size)
        *size = answer.size;
    return value && room < answer.size ? CL_INVALID_VALUE : CL_SUCCESS;
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    if (platforms ? !room : !count)
        return CL_INVALID_VALUE;
    if (platforms)
        *platforms = THE_PLATFORM;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info query, size_t room, void *value,
                         size_t *size)
{
    static const char *const answers[] = {
        "EMBEDDED_PROFILE", "OpenCL 1.2 Outboard nano", "Outboard nano", "Outboard",
        "cl_outboard_buffer_from_file"};
    if (platform && platform != THE_PLATFORM)
        return CL_INVALID_PLATFORM;
    if (query < CL_PLATFORM_PROFILE || query > CL_PLATFORM_EXTENSIONS)
        return CL_INVALID_VALUE;
    const char *text = answers[query - CL_PLATFORM_PROFILE];
    return nano_give_info(text, nano_length(text) + 1, room, value, size);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                      cl_device_id *devices, cl_uint *count)
{
    bool found = nano.config && type & (CL_DEVICE_TYPE_DEFAULT | CL_DEVICE_TYPE_GPU);
    if (platform && platform != THE_PLATFORM)
        return CL_INVALID_PLATFORM;
    if (devices ? !room : !count)
        return CL_INVALID_VALUE;
    if (devices && found)
        *devices = THE_DEVICE;
    if (count)
        *count = found;
    return found ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info query, size_t room, void *value,
                       size_t *size)
{
    if (device != THE_DEVICE || !nano.config)
        return CL_INVALID_DEVICE;
    cl_int status = nano_connect();
    return status ? status : nano_ask_info(SUBJECT_DEVICE, query, room, value, size);
}

static void *create(enum kind kind, cl_int result, cl_int *status)
{
    if (!result && !nano_add(kind, 0, 0))
        result = CL_OUT_OF_HOST_MEMORY;
    return nano_created(nano.last_id, result, status);
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *user,
                           cl_int *status)
{
    if (!devices || !count || (user && !notify))
        return nano_created(0, CL_INVALID_VALUE, status);
    if (*devices != THE_DEVICE || !nano.config)
        return nano_created(0, CL_INVALID_DEVICE, status);
    for (; properties && *properties; properties += 2)
        if (*properties != CL_CONTEXT_PLATFORM)
            return nano_created(0, CL_INVALID_PROPERTY, status);
    return create(CONTEXT, nano_connect(), status);
}

cl_int clRetainContext(cl_context context)
{
    return nano_retain(CONTEXT, context, CL_INVALID_CONTEXT);
}

cl_int clReleaseContext(cl_context context)
{
    return nano_release(CONTEXT, context, CL_INVALID_CONTEXT);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *status)
{
    cl_int result = nano_enter(CONTEXT, context, CL_INVALID_CONTEXT);
    if (device != THE_DEVICE)
        result = CL_INVALID_DEVICE;
    else if (properties)
        result = CL_INVALID_QUEUE_PROPERTIES;
    return create(QUEUE, result, status);
}

cl_command_queue clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                    const cl_queue_properties *properties,
                                                    cl_int *status)
{
    cl_command_queue_properties wanted = 0;
    for (; properties && *properties; properties += 2) {
        if (*properties != CL_QUEUE_PROPERTIES)
            return nano_created(0, CL_INVALID_VALUE, status);
        wanted |= properties[1];
    }
    return clCreateCommandQueue(context, device, wanted, status);
}

cl_int clRetainCommandQueue(cl_command_queue queue)
{
    return nano_retain(QUEUE, queue, CL_INVALID_COMMAND_QUEUE);
}

cl_int clReleaseCommandQueue(cl_command_queue queue)
{
    return nano_release(QUEUE, queue, CL_INVALID_COMMAND_QUEUE);
}
