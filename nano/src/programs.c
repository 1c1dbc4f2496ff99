/* Programs. The server keeps the source and the log. */
#include "nano.h"

static size_t piece_size(const char **strings, const size_t *lengths, cl_uint index)
{
    return lengths && lengths[index] ? lengths[index] : nano_length(strings[index]);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *status)
{
    cl_int result = nano_enter(CONTEXT, context, CL_INVALID_CONTEXT);
    size_t size = 0;
    if (result || !count || !strings)
        return nano_created(0, result ? result : CL_INVALID_VALUE, status);
    for (cl_uint i = 0; i < count; i++) {
        if (!strings[i])
            return nano_created(0, CL_INVALID_VALUE, status);
        size += piece_size(strings, lengths, i);
    }
    if (!nano_add(PROGRAM, (uint32_t)CL_BUILD_NONE, 0))
        return nano_created(0, CL_OUT_OF_HOST_MEMORY, status);
    do {
        nano_open(OPEN_SOURCE);
        nano_put_number(nano.last_id);
        nano_put_number(size);
    } while (nano_again());
    for (cl_uint i = 0; i < count; i++)
        nano_put_payload(strings[i], piece_size(strings, lengths, i));
    return nano_created(nano.last_id, nano.status, status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *user)
{
    cl_int status = nano_enter(PROGRAM, program, CL_INVALID_PROGRAM);
    if (status)
        return status;
    if (!count != !devices || (user && !notify))
        return CL_INVALID_VALUE;
    if (devices && *devices != THE_DEVICE)
        return CL_INVALID_DEVICE;
    for (const struct object *kernel = NULL; (kernel = nano_next(KERNEL, kernel));)
        if (nano_handle(kernel->value) == program)
            return CL_INVALID_OPERATION;
    do {
        nano_open(OPEN_COMPILE);
        nano_put_number((uintptr_t)program);
        nano_put_binary(options, nano_length(options));
    } while (nano_again());
    struct answer answer;
    answer.value = NULL;
    answer.room = 0;
    status = nano_hear(&answer);
    nano_find(PROGRAM, program)->value = (uint32_t)(status ? CL_BUILD_ERROR : CL_BUILD_SUCCESS);
    if (notify)
        notify(program, user);
    return status;
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info query,
                             size_t room, void *value, size_t *size)
{
    cl_int status = nano_enter(PROGRAM, program, CL_INVALID_PROGRAM);
    if (status)
        return status;
    if (device != THE_DEVICE)
        return CL_INVALID_DEVICE;
    if (query == CL_PROGRAM_BUILD_STATUS)
        return nano_give_info(&nano_find(PROGRAM, program)->value, 4, room, value, size);
    if (query == CL_PROGRAM_BUILD_LOG)
        return nano_ask_info(SUBJECT_LOG, (uintptr_t)program, room, value, size);
    return CL_INVALID_VALUE;
}

cl_int clRetainProgram(cl_program program)
{
    return nano_retain(PROGRAM, program, CL_INVALID_PROGRAM);
}

cl_int clReleaseProgram(cl_program program)
{
    return nano_release(PROGRAM, program, CL_INVALID_PROGRAM);
}
