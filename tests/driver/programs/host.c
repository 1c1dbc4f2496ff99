/* A C program that does awkward things around its OpenCL calls. Its argument says which. */
#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)

static cl_device_id device;
static cl_context context;
static cl_program program;

static void start(void) {
    const char *source = "kernel void add(global int *a, int n) { *a += n; }"
                         "kernel void greet() { printf(\"hello\\n\"); }";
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

static void sums(void) {
    start();
    printf("%d\n", sum(2, 3, 1));
}

static void built(cl_program built, void *count) { *(int *)count += !clRetainProgram(built); }

/* Large transfers, maps, events and callbacks, often enough that calls stop waiting. */
static void maps(void) {
    enum { COUNT = 1 << 19 };
    static int values[COUNT];
    int builds = 0;
    start();
    CHECK(!clBuildProgram(program, 0, NULL, "-I.", built, &builds) && builds == 1);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_mem buffer = clCreateBuffer(context, 0, sizeof values, NULL, NULL);
    for (int n = 0; n < 4; n++) {
        cl_event filled;
        CHECK(!clEnqueueFillBuffer(queue, buffer, &n, sizeof n, 0, sizeof values, 0, NULL, &filled));
        int *mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, sizeof values, 1, &filled, NULL, NULL);
        CHECK(mapped && mapped[COUNT - 1]++ == n && !clReleaseEvent(filled));
        CHECK(!clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
        CHECK(!clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof values, values, 0, NULL, NULL));
        CHECK(!clFinish(queue) && values[COUNT - 1] == n + 1);
    }
    CHECK(!clReleaseMemObject(buffer) && !clFinish(queue));
}

/* Whichever of its standard files are closed must stay so, and a kernel's words go nowhere else. */
static void prints(void) {
    int closed = 0;
    for (int file = 0; file < 3; file++) closed |= (fcntl(file, F_GETFD) < 0) << file;
    start();
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_kernel greet = clCreateKernel(program, "greet", NULL);
    CHECK(!clEnqueueNDRangeKernel(queue, greet, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
    CHECK(!clFinish(queue) && sum(2, 3, 1) == 6);
    for (int file = 0; file < 3; file++) CHECK((fcntl(file, F_GETFD) < 0) == (closed >> file & 1));
}

/* Closes every descriptor, and fills their places with files and sockets that must stay empty. */
static int own[48];

static void close_all(void) {
    for (int file = 3; file < 1024; file++) close(file);
    for (int i = 0; i < 48; i += 3) {
        CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, own + i));
        own[i + 2] = fileno(tmpfile());
    }
}

static void check_own(void) {
    struct stat about;
    for (int i = 0; i < 48; i++) {
        CHECK(!fstat(own[i], &about) && !about.st_size);
        CHECK(recv(own[i], &about, 1, MSG_DONTWAIT) < 0);
    }
}

static void closes_early(void) {
    cl_platform_id platform;
    CHECK(!clGetPlatformIDs(1, &platform, NULL));
    CHECK(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CHECK(!clGetDeviceInfo(device, CL_DEVICE_NAME, 0, NULL, &(size_t){0}));
    close_all();
    sums();
    check_own();
}

static void closes_late(void) {
    start();
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_kernel greet = clCreateKernel(program, "greet", NULL);
    close_all();
    for (int i = 0; i < 3; i++) {
        cl_int status = clEnqueueNDRangeKernel(queue, greet, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
        usleep(20000);
        CHECK(status || clFinish(queue));
    }
    check_own();
}

/* Prints the megabytes of shared memory that a core dump or a lock would fill. */
static void locks(void) {
    start();
    CHECK(sum(2, 3, 1) == 6);
    char line[512], access[8] = "";
    size_t low, high, reached = 0, dumped = 0, size = 0;
    for (FILE *maps = fopen("/proc/self/smaps", "r"); fgets(line, sizeof line, maps);) {
        if (sscanf(line, "%zx-%zx %4s", &low, &high, access) == 3) size = access[3] == 's' ? high - low : 0;
        if (strncmp(line, "VmFlags", 7)) continue;
        reached += *access == 'r' ? size : 0;
        dumped += strstr(line, " dd") ? 0 : size;
    }
    CHECK(reached >> 20 < 64 && dumped >> 20 < 64);
    mlockall(MCL_CURRENT | MCL_FUTURE); /* A user's limit may refuse it. */
    printf("%d\n", sum(2, 3, 1));
}

static void with_python(int scope) {
    void *python = dlopen(getenv("LIBPYTHON"), RTLD_LAZY | scope);
    CHECK(python);
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    int (*run)(const char *) = dlsym(python, "PyRun_SimpleString");
    CHECK(!run("import os, sys; sys.executable = os.environ['AGAIN']"));
    sums();
    CHECK(!run("assert sum(range(4)) == 6"));
}

static void hides_python(void) { with_python(RTLD_LOCAL); }
static void embeds_python(void) { with_python(RTLD_GLOBAL); }

int main(int count, char **arguments) {
#define MODE(name) \
    if (!strcmp(arguments[1], #name)) return name(), 0;
    signal(SIGINT, SIG_DFL);
    setenv("AGAIN", arguments[0], 1);
    MODE(threads) MODE(forks) MODE(exits) MODE(calls_back) MODE(unnoticed) MODE(starts_another)
    MODE(sums) MODE(maps) MODE(prints) MODE(closes_early) MODE(closes_late) MODE(locks)
    MODE(hides_python) MODE(embeds_python)
    return 2;
}
