/* A C program that does awkward things around its OpenCL calls. Its argument says which. */
#include <CL/cl.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)

static cl_device_id device;
static cl_context context;
static cl_program program;

static void start(void) {
    const char *source = "kernel void add(global int *a, int n) { *a += n; }";
    cl_platform_id platform;
    CHECK(!clGetPlatformIDs(1, &platform, NULL));
    CHECK(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CHECK(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(!clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
}

/* Adds `step` to zero `times` times. With `wait`, the sum goes through the host each time. */
static int sum(int step, int times, int wait) {
    int total = 0;
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_mem buffer = clCreateBuffer(context, 0, sizeof total, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "add", NULL);
    CHECK(!clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(!clSetKernelArg(kernel, 1, sizeof step, &step));
    while (times--) {
        CHECK(!clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4, &total, 0, NULL, NULL));
        CHECK(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
        if (wait) CHECK(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, &total, 0, NULL, NULL));
    }
    CHECK(!clReleaseKernel(kernel) && !clReleaseMemObject(buffer) && !clReleaseCommandQueue(queue));
    return total;
}

static void *thread(void *step) {
    cl_uint platforms;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CHECK(!clGetPlatformIDs(0, NULL, &platforms) && platforms == 1);
    pthread_once(&once, start);
    CHECK(sum((size_t)step, 50, 1) == 50 * (size_t)step);
    return NULL;
}

static void threads(void) {
    pthread_t all[16];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < 16; i++) pthread_create(&all[i], NULL, thread, (void *)i);
        for (size_t i = 0; i < 16; i++) pthread_join(all[i], NULL);
    }
}

static void forks(void) {
    int status;
    start();
    sum(1, 20, 0);
    if (!fork()) {
        CHECK(clRetainContext(context) == CL_INVALID_CONTEXT);
        start();
        exit(sum(2, 3, 1));
    }
    CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 6);
    CHECK(wait(NULL) == -1); /* The driver's processes are not the program's children. */
    CHECK(sum(3, 3, 1) == 9);
}

static void last(void) { CHECK(sum(4, 2, 1) == 8); }

static void slowly(cl_event event, cl_int status, void *data) {
    usleep(50000);
    CHECK(!clReleaseEvent(event));
    puts("called back");
}

static void calls_back(void) {
    start();
    cl_event event = clCreateUserEvent(context, NULL);
    CHECK(!clSetEventCallback(event, CL_COMPLETE, slowly, NULL));
    CHECK(!clSetUserEventStatus(event, CL_COMPLETE));
}

static void exits(void) {
    atexit(last);
    start();
    sum(1, 500, 0);
}

static void unnoticed(void) {
    start();
    CHECK(sum(1, 1, 1) == 1);
    CHECK(!strcmp(setlocale(LC_ALL, NULL), "C"));
    CHECK(signal(SIGINT, SIG_DFL) == SIG_DFL && signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

static void starts_another(void) {
    start();
    CHECK(!system("\"$AGAIN\" unnoticed"));
    CHECK(sum(1, 1, 1) == 1);
}

int main(int count, char **arguments) {
#define MODE(name) \
    if (!strcmp(arguments[1], #name)) return name(), 0;
    signal(SIGINT, SIG_DFL);
    setenv("AGAIN", arguments[0], 1);
    MODE(threads) MODE(forks) MODE(exits) MODE(calls_back) MODE(unnoticed) MODE(starts_another)
    return 2;
}
