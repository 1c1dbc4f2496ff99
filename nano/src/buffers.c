/* Buffers. Their bytes live on the server, and stream from and to the caller's own memory. */
#include "nano.h"

#define SMALLEST_CODED 256
#define LARGEST_PATTERN 128
#define HOST_POINTER_FLAGS (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)

static cl_int check_bytes(cl_mem handle, size_t offset, size_t size)
{
    const struct object *buffer = nano_find(BUFFER, handle);
    if (!buffer)
        return CL_INVALID_MEM_OBJECT;
    return size && size <= buffer->value && offset <= buffer->value - size ? CL_SUCCESS
                                                                           : CL_INVALID_VALUE;
}

static void put_place(cl_mem buffer, size_t offset, size_t size)
{
    nano_put_number((uintptr_t)buffer);
    nano_put_array(2);
    nano_put_number(offset);
    nano_put_number(offset + size);
}

static void put_triple(uint32_t first, uint32_t rest)
{
    nano_put_array(3);
    nano_put_number(first);
    nano_put_number(rest);
    nano_put_number(rest);
}

/* An earlier read may be what fills the bytes that are about to be sent. */
static void await_reads_into(const void *host, size_t size)
{
    for (const struct object *read = NULL; (read = nano_next(READ, read));) {
        const void *target;
        nano_move(&target, read->extra, sizeof target);
        if ((uintptr_t)target < (uintptr_t)host + size &&
            (uintptr_t)host < (uintptr_t)target + read->value) {
            nano_wait(nano.sent);
            return;
        }
    }
}

static void put_write(cl_mem buffer, size_t offset, size_t size, const void *host)
{
    bool coded = nano.config->compress && size >= SMALLEST_CODED;
    do {
        nano_open(coded ? OPEN_CODED_WRITE : OPEN_WRITE);
        put_place(buffer, offset, size);
        if (!coded)
            nano_put_nil();
    } while (nano_again());
    if (coded)
        nano_put_coded(host, size);
    else
        nano_put_payload(host, size);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                      cl_int *status)
{
    cl_int result = nano_enter(CONTEXT, context, CL_INVALID_CONTEXT);
    if (result)
        return nano_created(0, result, status);
    if (!size || size != (uint32_t)size)
        return nano_created(0, CL_INVALID_BUFFER_SIZE, status);
    if (!host != !(flags & HOST_POINTER_FLAGS))
        return nano_created(0, CL_INVALID_HOST_PTR, status);
    if (!nano_add(BUFFER, size, 0))
        return nano_created(0, CL_OUT_OF_HOST_MEMORY, status);
    uint32_t id = nano.last_id;
    do {
        nano_open(OPEN_ALLOCATE);
        nano_put_number(id);
        nano_put_number(size);
    } while (nano_again());
    if (host)
        put_write(nano_handle(id), 0, size, host);
    return nano_created(id, nano.status, status);
}

cl_mem clCreateBufferFromFileOUTBOARD(cl_context context, cl_mem_flags flags, const char *name,
                                      size_t *size, cl_int *status)
{
    cl_int result = nano_enter(CONTEXT, context, CL_INVALID_CONTEXT);
    if (result || flags & HOST_POINTER_FLAGS)
        return nano_created(0, result ? result : CL_INVALID_HOST_PTR, status);
    if (!nano_add(BUFFER, 0, 0))
        return nano_created(0, CL_OUT_OF_HOST_MEMORY, status);
    uint32_t id = nano.last_id, bytes = 0;
    do {
        nano_open(OPEN_LOAD);
        nano_put_number(id);
        nano_put_binary(name, nano_length(name));
    } while (nano_again());
    struct answer answer;
    answer.value = (uint8_t *)&bytes;
    answer.room = sizeof bytes;
    result = nano_hear(&answer);
    struct object *buffer = nano_find(BUFFER, nano_handle(id));
    buffer->value = bytes;
    if (result)
        nano_remove(buffer);
    else if (size)
        *size = bytes;
    return nano_created(id, result, status);
}

cl_int clRetainMemObject(cl_mem buffer)
{
    return nano_retain(BUFFER, buffer, CL_INVALID_MEM_OBJECT);
}

cl_int clReleaseMemObject(cl_mem buffer)
{
    return nano_release(BUFFER, buffer, CL_INVALID_MEM_OBJECT);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                            size_t size, const void *host, cl_uint waits, const cl_event *wait_list,
                            cl_event *event)
{
    cl_int status = nano_enter_queue(queue, waits, wait_list);
    if (status || (status = host ? check_bytes(buffer, offset, size) : CL_INVALID_VALUE))
        return status;
    await_reads_into(host, size);
    put_write(buffer, offset, size, host);
    /* The caller's bytes are free now. Only an event or an earlier read could show that the
     * server has not finished, so only they make a blocking write pay a round trip. */
    return nano_enqueued(blocking && (event || nano_next(READ, NULL)), event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, void *host, cl_uint waits, const cl_event *wait_list,
                           cl_event *event)
{
    cl_int status = nano_enter_queue(queue, waits, wait_list);
    if (status || (status = host ? check_bytes(buffer, offset, size) : CL_INVALID_VALUE))
        return status;
    struct object *read;
    while (!(read = nano_add(READ, size, sizeof host))) {
        const struct object *oldest = nano_next(READ, NULL);
        if (!oldest)
            return CL_OUT_OF_HOST_MEMORY;
        if (nano_wait(oldest->id))
            return nano.status;
    }
    read->id = nano.sent + 1;
    nano_move(read->extra, &host, sizeof host);
    do {
        nano_open(OPEN_READ);
        put_place(buffer, offset, size);
    } while (nano_again());
    return nano_enqueued(blocking, event);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem source, cl_mem target,
                           size_t source_offset, size_t target_offset, size_t size, cl_uint waits,
                           const cl_event *wait_list, cl_event *event)
{
    cl_int status = nano_enter_queue(queue, waits, wait_list);
    if (status || (status = check_bytes(source, source_offset, size)) ||
        (status = check_bytes(target, target_offset, size)))
        return status;
    if (source == target && source_offset < target_offset + size &&
        target_offset < source_offset + size)
        return CL_MEM_COPY_OVERLAP;
    do {
        nano_open(OPEN_COPY);
        nano_put_number((uintptr_t)source);
        nano_put_number((uintptr_t)target);
        put_triple(source_offset, 0);
        put_triple(target_offset, 0);
        put_triple(size, 1);
    } while (nano_again());
    return nano_enqueued(false, event);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                           size_t pattern_size, size_t offset, size_t size, cl_uint waits,
                           const cl_event *wait_list, cl_event *event)
{
    cl_int status = nano_enter_queue(queue, waits, wait_list);
    if (status || (status = check_bytes(buffer, offset, size)))
        return status;
    size_t mask = pattern_size - 1;
    if (!pattern || mask >= LARGEST_PATTERN || (pattern_size | offset | size) & mask)
        return CL_INVALID_VALUE;
    do {
        nano_open(OPEN_FILL);
        nano_put_number((uintptr_t)buffer);
        nano_put_number(offset);
        nano_put_number(offset + size);
        nano_put_binary(pattern, pattern_size);
    } while (nano_again());
    return nano_enqueued(false, event);
}
