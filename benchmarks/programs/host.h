/* The set-up that each C benchmark program shares. They know nothing of Outboard. */
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(call) check(call, #call)
/* For a call that returns its code through `&status`. */
#define MADE(call) ({ cl_int status; __auto_type made = call; check(status, #call); made; })
#define ARG(kernel, index, value) CHECK(clSetKernelArg(kernel, index, sizeof(value), &(value)))

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;

static inline void check(cl_int status, const char *call) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s gave %d\n", call, status);
        exit(1);
    }
}

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static inline cl_program build(const char *source) {
    cl_program built = MADE(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(built, 1, &device, "", NULL, NULL));
    return built;
}

static inline cl_command_queue new_queue(cl_command_queue_properties wanted) {
    cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, wanted, 0};
    const cl_queue_properties *given = wanted ? properties : NULL;
    return MADE(clCreateCommandQueueWithProperties(context, device, given, &status));
}

static inline void begin(const char *source) {
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = MADE(clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    queue = new_queue(0);
    program = build(source);
}

static inline cl_kernel kernel_named(const char *name) {
    return MADE(clCreateKernel(program, name, &status));
}

static inline cl_mem new_buffer(cl_mem_flags flags, size_t size, void *content) {
    flags |= content ? CL_MEM_COPY_HOST_PTR : 0;
    return MADE(clCreateBuffer(context, flags, size, content, &status));
}

/* A height of 0 means one dimension. */
static inline void launch(cl_kernel kernel, size_t width, size_t height) {
    size_t size[] = {width, height};
    CHECK(clEnqueueNDRangeKernel(queue, kernel, height ? 2 : 1, NULL, size, NULL, 0, NULL, NULL));
}

static inline void upload(cl_mem buffer, size_t size, const void *from) {
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, from, 0, NULL, NULL));
}

static inline void download(cl_mem buffer, size_t size, void *to) {
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, to, 0, NULL, NULL));
}

/* Programs take their data from the file `input`, and leave their results in `output`. */
static inline void *take(void *to, size_t size) {
    static FILE *file;
    file = file ? file : fopen("input", "rb");
    to = to ? to : malloc(size);
    check(!file || fread(to, 1, size, file) != size, "reading the input");
    return to;
}

static inline void give(const void *from, size_t size) {
    static FILE *file;
    file = file ? file : fopen("output", "wb");
    check(!file || fwrite(from, 1, size, file) != size, "writing the output");
}

static inline int count_from(int argc, char **argv) {
    check(argc != 2 || atoi(argv[1]) < 1, "reading a count from the command line");
    return atoi(argv[1]);
}
