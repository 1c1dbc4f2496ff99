/* Kernels. A kernel's extra bytes are: its count of parameters, its name's length, its name, the
 * parameters, and then the values of those that are set. */
#include "nano.h"

enum { COUNT, NAME_LENGTH, NAME };
#define IS_SET 0x80

struct parameter {
    uint8_t takes; /* TAKES_*, and IS_SET */
    uint8_t size;  /* of its value here; 0 for a struct until it is first set */
};

static struct parameter *parameters(struct object *kernel)
{
    return (struct parameter *)(kernel->extra + NAME + kernel->extra[NAME_LENGTH]);
}

static uint8_t *value_of(struct object *kernel, unsigned index)
{
    const struct parameter *parameter = parameters(kernel);
    uint8_t *value = (uint8_t *)(parameters(kernel) + kernel->extra[COUNT]);
    for (; index--; parameter++)
        value += parameter->takes & IS_SET ? parameter->size : 0;
    return value;
}

/* Asks the server for the parameters, straight into the free room after the last record. */
static cl_int describe(struct object *kernel, const char *name)
{
    struct answer answer;
    answer.value = (uint8_t *)parameters(kernel);
    answer.room = nano_room() + (-kernel->extra_size & 3);
    cl_int status = nano_ask(SUBJECT_KERNEL, kernel->value, name, &answer);
    size_t count = answer.size / sizeof(struct parameter);
    if (status)
        return status;
    if (answer.size > answer.room || count > UINT8_MAX)
        return CL_OUT_OF_HOST_MEMORY;
    nano_grow(kernel, kernel->extra_size, count * sizeof(struct parameter));
    kernel->extra[COUNT] = count;
    for (struct parameter *parameter = parameters(kernel); count--; parameter++) {
        parameter->takes &= ~IS_SET;
        if (parameter->takes != TAKES_VALUE)
            parameter->size = sizeof(uint32_t);
    }
    return clRetainProgram(nano_handle(kernel->value));
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status)
{
    size_t length = nano_length(name);
    cl_int result = nano_enter(PROGRAM, program, CL_INVALID_PROGRAM);
    if (!result && nano_next(READ, NULL))
        result = nano_wait(nano.sent); /* so that no record moves while the answer comes */
    if (result || !name)
        return nano_created(0, result ? result : CL_INVALID_VALUE, status);
    struct object *kernel =
        length > UINT8_MAX ? NULL : nano_add(KERNEL, (uintptr_t)program, NAME + length);
    if (!kernel)
        return nano_created(0, CL_OUT_OF_HOST_MEMORY, status);
    kernel->extra[NAME_LENGTH] = length;
    nano_move(kernel->extra + NAME, name, length);
    if ((result = describe(kernel, name)))
        nano_remove(kernel);
    return nano_created(nano.last_id, result, status);
}

cl_int clRetainKernel(cl_kernel kernel)
{
    return nano_retain(KERNEL, kernel, CL_INVALID_KERNEL);
}

cl_int clReleaseKernel(cl_kernel handle)
{
    const struct object *kernel = nano_find(KERNEL, handle);
    if (kernel && kernel->references == 1)
        clReleaseProgram(nano_handle(kernel->value));
    return nano_release(KERNEL, handle, CL_INVALID_KERNEL);
}

cl_int clSetKernelArg(cl_kernel handle, cl_uint index, size_t size, const void *value)
{
    struct object *kernel = nano_find(KERNEL, handle);
    if (!kernel)
        return CL_INVALID_KERNEL;
    if (index >= kernel->extra[COUNT])
        return CL_INVALID_ARG_INDEX;
    struct parameter *parameter = parameters(kernel) + index;
    uint32_t number = size;
    cl_mem buffer = NULL;
    switch (parameter->takes & ~IS_SET) {
    case TAKES_VALUE:
        if (!value)
            return CL_INVALID_ARG_VALUE;
        if (!size || size > UINT8_MAX || (parameter->size && size != parameter->size))
            return CL_INVALID_ARG_SIZE;
        parameter->size = size;
        break;
    case TAKES_BUFFER:
        if (size != sizeof buffer)
            return CL_INVALID_ARG_SIZE;
        if (value)
            nano_move(&buffer, value, size);
        if (buffer && !nano_find(BUFFER, buffer))
            return CL_INVALID_MEM_OBJECT;
        number = (uintptr_t)buffer;
        value = &number;
        break;
    case TAKES_LOCAL:
        if (value)
            return CL_INVALID_ARG_VALUE;
        if (!size || size != number)
            return CL_INVALID_ARG_SIZE;
        value = &number;
        break;
    default:
        return CL_INVALID_ARG_VALUE; /* There are no images or samplers. */
    }
    uint8_t *place = value_of(kernel, index);
    if (!(parameter->takes & IS_SET) && !nano_grow(kernel, place - kernel->extra, parameter->size))
        return CL_OUT_OF_HOST_MEMORY;
    parameter->takes |= IS_SET;
    nano_move(place, value, parameter->size);
    return CL_SUCCESS;
}

static uint32_t number_at(const uint8_t *value)
{
    uint32_t number;
    nano_move(&number, value, sizeof number);
    return number;
}

static bool has_all_arguments(struct object *kernel)
{
    const uint8_t *value = value_of(kernel, 0);
    const struct parameter *parameter = parameters(kernel);
    for (unsigned count = kernel->extra[COUNT]; count--; value += parameter++->size) {
        if (!(parameter->takes & IS_SET))
            return false;
        uint32_t buffer = parameter->takes == (IS_SET | TAKES_BUFFER) ? number_at(value) : 0;
        if (buffer && !nano_find(BUFFER, nano_handle(buffer)))
            return false;
    }
    return true;
}

static void put_arguments(struct object *kernel)
{
    const uint8_t *value = value_of(kernel, 0);
    const struct parameter *parameter = parameters(kernel);
    nano_put_array(kernel->extra[COUNT]);
    for (unsigned count = kernel->extra[COUNT]; count--; value += parameter++->size) {
        if (parameter->takes == (IS_SET | TAKES_VALUE)) {
            nano_put_binary(value, parameter->size);
            continue;
        }
        uint32_t number = number_at(value);
        if (parameter->takes == (IS_SET | TAKES_LOCAL)) {
            nano_put_number(number);
        } else if (!number) {
            nano_put_nil();
        } else {
            nano_put_opening(OPEN_BUFFER_ARGUMENT);
            nano_put_number(number);
            nano_put_number(0);
            nano_put_number(nano_find(BUFFER, nano_handle(number))->value);
        }
    }
}

static void put_range(cl_uint dimensions, const size_t *range)
{
    if (!range) {
        nano_put_nil();
        return;
    }
    nano_put_array(dimensions);
    while (dimensions--)
        nano_put_number(*range++);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel handle, cl_uint dimensions,
                              const size_t *offset, const size_t *size, const size_t *group,
                              cl_uint waits, const cl_event *wait_list, cl_event *event)
{
    struct object *kernel = nano_find(KERNEL, handle);
    cl_int status = nano_enter_queue(queue, waits, wait_list);
    if (status || !kernel)
        return status ? status : CL_INVALID_KERNEL;
    if (dimensions < 1 || dimensions > 3)
        return CL_INVALID_WORK_DIMENSION;
    if (!has_all_arguments(kernel))
        return CL_INVALID_KERNEL_ARGS;
    for (cl_uint i = 0; i < dimensions; i++) {
        if (!size || size[i] != (uint32_t)size[i])
            return CL_INVALID_GLOBAL_WORK_SIZE;
        if (!size[i])
            return nano_enqueued(false, event);
        if (offset && offset[i] > UINT32_MAX - size[i])
            return CL_INVALID_GLOBAL_OFFSET;
        if (group && (!group[i] || size[i] % group[i]))
            return CL_INVALID_WORK_GROUP_SIZE;
    }
    do {
        nano_open(OPEN_LAUNCH);
        nano_put_number(kernel->value);
        nano_put_text(kernel->extra + NAME, kernel->extra[NAME_LENGTH]);
        put_arguments(kernel);
        put_range(dimensions, offset);
        put_range(dimensions, size);
        put_range(dimensions, group);
    } while (nano_again());
    return nano_enqueued(false, event);
}
