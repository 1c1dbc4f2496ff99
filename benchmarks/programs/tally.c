/* A loader layer that counts what a perfect forwarder would pay for a program's calls.
 *
 * Where there is doubt it counts less. A wait costs a round trip only if the device has been given
 * work since the last one, so blocking writes, queries and set-up are free. A build is one wait.
 * Commands and arguments take no bytes. A map moves bytes only in the directions that it names.
 */
#include <CL/cl_layer.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static const cl_icd_dispatch *next;
static cl_icd_dispatch layer;
static atomic_size_t waits, up, down;
static atomic_bool working;

static void wait_if(cl_bool blocking) { waits += blocking && atomic_exchange(&working, 0); }

static void fetch(size_t bytes, cl_bool blocking) {
    down += bytes;
    working = 1;
    wait_if(blocking);
}

static void map(size_t bytes, cl_map_flags flags, cl_bool blocking) {
    if (flags & CL_MAP_READ) fetch(bytes, blocking);
    if (flags & ~CL_MAP_READ) up += bytes;
}

static size_t volume(const size_t *region) { return region[0] * region[1] * region[2]; }

static size_t pixel(cl_mem image) {
    size_t size = 0;
    next->clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof size, &size, NULL);
    return size;
}

static cl_mem created(cl_mem made, cl_mem_flags flags, void *host) {
    size_t size = 0;
    if (made && host && !(flags & CL_MEM_WRITE_ONLY))
        next->clGetMemObjectInfo(made, CL_MEM_SIZE, sizeof size, &size, NULL);
    up += size;
    return made;
}

#define ON cl_command_queue queue, cl_mem memory, cl_bool blocking
#define AFTER cl_uint count, const cl_event *after, cl_event *event
#define BOX const size_t *origin, const size_t *region
#define RECT const size_t *start, BOX, size_t a, size_t b, size_t c, size_t d
#define PASS(name, ...) next->name(queue, memory, blocking, __VA_ARGS__)

static cl_int write_buffer(ON, size_t at, size_t size, const void *host, AFTER) {
    up += size;
    return PASS(clEnqueueWriteBuffer, at, size, host, count, after, event);
}

static cl_int read_buffer(ON, size_t at, size_t size, void *host, AFTER) {
    fetch(size, blocking);
    return PASS(clEnqueueReadBuffer, at, size, host, count, after, event);
}

static cl_int write_rect(ON, RECT, const void *host, AFTER) {
    up += volume(region);
    return PASS(clEnqueueWriteBufferRect, start, origin, region, a, b, c, d, host, count, after, event);
}

static cl_int read_rect(ON, RECT, void *host, AFTER) {
    fetch(volume(region), blocking);
    return PASS(clEnqueueReadBufferRect, start, origin, region, a, b, c, d, host, count, after, event);
}

static cl_int write_image(ON, BOX, size_t row, size_t slice, const void *host, AFTER) {
    up += volume(region) * pixel(memory);
    return PASS(clEnqueueWriteImage, origin, region, row, slice, host, count, after, event);
}

static cl_int read_image(ON, BOX, size_t row, size_t slice, void *host, AFTER) {
    fetch(volume(region) * pixel(memory), blocking);
    return PASS(clEnqueueReadImage, origin, region, row, slice, host, count, after, event);
}

static void *map_buffer(ON, cl_map_flags flags, size_t at, size_t size, AFTER, cl_int *status) {
    map(size, flags, blocking);
    return PASS(clEnqueueMapBuffer, flags, at, size, count, after, event, status);
}

static void *map_image(ON, cl_map_flags flags, BOX, size_t *row, size_t *slice, AFTER, cl_int *status) {
    map(volume(region) * pixel(memory), flags, blocking);
    return PASS(clEnqueueMapImage, flags, origin, region, row, slice, count, after, event, status);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *status) {
    return created(next->clCreateBuffer(context, flags, size, host, status), flags, host);
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *shape, void *host, cl_int *status) {
    return created(next->clCreateImage(context, flags, format, shape, host, status), flags, host);
}

static cl_program create_program(cl_context context, cl_uint count, const char **texts,
                                 const size_t *lengths, cl_int *status) {
    for (cl_uint n = 0; n < count; n++) up += lengths && lengths[n] ? lengths[n] : strlen(texts[n]);
    return next->clCreateProgramWithSource(context, count, texts, lengths, status);
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *data) {
    waits++;
    return next->clBuildProgram(program, count, devices, options, notify, data);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, BOX,
                     const size_t *group, AFTER) {
    working = 1;
    return next->clEnqueueNDRangeKernel(queue, kernel, dimensions, origin, region, group, count,
                                        after, event);
}

static cl_int finish(cl_command_queue queue) {
    wait_if(CL_TRUE);
    return next->clFinish(queue);
}

static cl_int wait_for(cl_uint count, const cl_event *events) {
    wait_if(CL_TRUE);
    return next->clWaitForEvents(count, events);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_returned) {
    cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (name != CL_LAYER_API_VERSION || (value && size < sizeof version)) return CL_INVALID_VALUE;
    if (value) memcpy(value, &version, sizeof version);
    if (size_returned) *size_returned = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_returned,
                   const cl_icd_dispatch **returned) {
    if (entries < sizeof layer / sizeof(void *)) return CL_INVALID_VALUE;
    next = target;
    layer = (cl_icd_dispatch){
        .clEnqueueWriteBuffer = write_buffer,   .clEnqueueReadBuffer = read_buffer,
        .clEnqueueWriteBufferRect = write_rect, .clEnqueueReadBufferRect = read_rect,
        .clEnqueueWriteImage = write_image,     .clEnqueueReadImage = read_image,
        .clEnqueueMapBuffer = map_buffer,       .clEnqueueMapImage = map_image,
        .clCreateBuffer = create_buffer,        .clCreateImage = create_image,
        .clBuildProgram = build,                .clCreateProgramWithSource = create_program,
        .clEnqueueNDRangeKernel = launch,       .clFinish = finish,
        .clWaitForEvents = wait_for,
    };
    *entries_returned = sizeof layer / sizeof(void *);
    *returned = &layer;
    return CL_SUCCESS;
}

__attribute__((destructor)) static void report(void) {
    printf("\nwaits: %zu\nup: %zu\ndown: %zu\n", waits, up, down);
}
