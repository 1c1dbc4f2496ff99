/* A program with habits for a report to find. Each prints a checksum of its results.

   frames N   draws N pictures, counting each one's colours with atomics, and reads each back
   loop N     N steps of write, launch and blocking read
   events N   the same, with a read that does not block and a wait for its event
   builds N   N programs that no driver has seen, each with a kernel `advance`; two are launched
   intricate N  one launch of a new kernel with N barriers, which PoCL compiles slowly as it begins
   endless N  prints a line, and waits for a kernel that never ends
   burst N    N small launches and one read
   bulk N     N MiB of noise, there and back

   With a third argument, `frames` prints a line half-way and waits for one before it goes on. */
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char *source =
    "kernel void mandelbrot(global uint *counts, float span) {\n"
    "    int x = get_global_id(0), y = get_global_id(1), n = 0;\n"
    "    float2 c = (float2)(-0.745f + (x - 320) * span, 0.113f + (y - 240) * span), z = 0;\n"
    "    for (; n < 255 && dot(z, z) < 4; n++)\n"
    "        z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;\n"
    "    counts[y * 640 + x] = n;\n"
    "}\n"
    "kernel void histogram(global const uint *counts, global uint *bins) {\n"
    "    atomic_inc(&bins[counts[get_global_id(0)] / 4]);\n"
    "}\n"
    "kernel void advance(global uint *state) { state[get_global_id(0)] += 1; }\n";

static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_uint checksum;
static int by_event;

static void check(cl_int status) {
    if (status) exit(fprintf(stderr, "OpenCL error %d\n", status) ? 3 : 4);
}

static cl_mem buffer(size_t words, cl_uint *host) {
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * words, host, NULL);
}

static cl_kernel kernel(const char *name, cl_mem first) {
    cl_kernel made = clCreateKernel(program, name, NULL);
    check(clSetKernelArg(made, 0, sizeof first, &first));
    return made;
}

static void launch(cl_kernel launched, size_t width, size_t height) {
    size_t size[] = {width, height};
    check(clEnqueueNDRangeKernel(queue, launched, height ? 2 : 1, NULL, size, NULL, 0, NULL, NULL));
}

static void fetch(cl_mem from, size_t words, cl_uint *to) {
    cl_event read;
    cl_event *event = by_event ? &read : NULL;
    check(clEnqueueReadBuffer(queue, from, !by_event, 0, 4 * words, to, 0, NULL, event));
    if (by_event) check(clWaitForEvents(1, event) || clReleaseEvent(read));
    for (size_t i = 0; i < words; i++) checksum += to[i] * (cl_uint)(2 * i + 1);
}

static void frames(int count, int pause) {
    static cl_uint picture[640 * 480], tally[64];
    cl_mem counts = buffer(640 * 480, picture), bins = buffer(64, tally);
    cl_kernel draw = kernel("mandelbrot", counts), histogram = kernel("histogram", counts);
    check(clSetKernelArg(histogram, 1, sizeof bins, &bins));
    for (int frame = 0; frame < count; frame++) {
        float span = 0.0002f / (frame + 1);
        check(clSetKernelArg(draw, 1, sizeof span, &span));
        launch(draw, 640, 480);
        launch(histogram, 640 * 480, 0);
        fetch(counts, 640 * 480, picture);
        if (pause && frame == count / 2) {
            check(clFinish(queue));
            puts("half-way");
            fflush(stdout);
            getchar();
        }
    }
    fetch(bins, 64, tally);
}

static void steps(int count, size_t words, int round_trips) {
    cl_uint *host = malloc(4 * words);
    unsigned long long noise = time(NULL) * (words > 64) + 1;
    for (size_t i = 0; i < words; i++) host[i] = (noise = noise * 6364136223846793005u + 1) >> 32;
    cl_mem state = buffer(words, host);
    cl_kernel advance = kernel("advance", state);
    struct timespec began, ended;
    for (int step = 0; step < count; step++) {
        if (step < 2) clock_gettime(CLOCK_MONOTONIC, &began);
        host[0] = step;
        if (round_trips)
            check(clEnqueueWriteBuffer(queue, state, CL_FALSE, 0, 4 * words, host, 0, NULL, NULL));
        launch(advance, words, 0);
        if (round_trips || step == 0 || step == count - 1) fetch(state, words, host);
    }
    clock_gettime(CLOCK_MONOTONIC, &ended);
    /* For benchmarks: the time of all steps but the first, which pays for the start. */
    if (getenv("TIMED"))
        printf("%.6f\n", ended.tv_sec - began.tv_sec + (ended.tv_nsec - began.tv_nsec) * 1e-9);
}

/* Builds a kernel that no cache holds, with `body` so many times over, and launches it. */
static void novel(const char *body, int times) {
    static char text[1 << 16];
    static cl_uint host[64];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char *end = text + sprintf(text, "kernel void advance(global volatile uint *s) { s[1] = %ld;",
                               now.tv_nsec);
    while (times--) end = stpcpy(end, body);
    strcpy(end, "}");
    program = clCreateProgramWithSource(context, 1, &(const char *){text}, NULL, NULL);
    check(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_mem state = buffer(64, host);
    if (*body) launch(kernel("advance", state), 64, 0);
}

int main(int count, char **words) {
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL));
    int n = atoi(words[2]);
    if (!strcmp(words[1], "frames"))
        frames(n, count > 3);
    else if (!strcmp(words[1], "bulk"))
        steps(1, (size_t)n << 18, 0);
    else if (!strcmp(words[1], "builds")) {
        while (--n) novel(n < 2 ? ";" : "", 1);
        novel(";", 1);
    } else if (!strcmp(words[1], "intricate"))
        novel("s[get_local_id(0)] += s[0]; barrier(CLK_GLOBAL_MEM_FENCE);", n);
    else if (!strcmp(words[1], "endless")) {
        novel("while (!s[0]);", 1);
        puts("launched");
        fflush(stdout);
    } else
        steps(n, 64, (by_event = !strcmp(words[1], "events")) || !strcmp(words[1], "loop"));
    check(clFinish(queue));
    printf("%u\n", checksum);
}
