/* Times one use of each feature named, as NAME:BYTES, and prints the median in seconds.
 *
 * Each use ends with a result from the device in hand, and moves noise that was never sent before.
 * The first argument is the path of features.cl.
 */
#include "host.h"
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

enum { LANES = 4, LEAST_TURNS = 3, MOST_TURNS = 2001 };

static cl_kernel scramble, peek, stir, swizzle;
static cl_mem words, spare, seen, images[2];
static struct { cl_command_queue queue; cl_kernel kernel; cl_mem words; } lanes[LANES];
static cl_command_queue unordered, profiled;
static size_t size, side;
static uint64_t *host;
static cl_uint turn;
static const size_t zero[3], one = 1;
static sem_t called;

static void stir_all(cl_mem buffer) { ARG(stir, 0, buffer), launch(stir, size / 64, 0); }

static void scramble_all(void) {
    cl_uint salt = host[0];
    ARG(scramble, 0, words), ARG(scramble, 1, salt);
    launch(scramble, size / 64, 0);
}

static void consume(cl_mem buffer) {
    cl_uint count = size / 4;
    ARG(peek, 0, buffer), ARG(peek, 1, seen), ARG(peek, 2, count);
    launch(peek, 1, 0);
    download(seen, 4, host);
}

static cl_event stir_once(cl_command_queue on, cl_mem buffer, cl_event after) {
    cl_event done;
    ARG(stir, 0, buffer);
    CHECK(clEnqueueNDRangeKernel(on, stir, 1, NULL, &one, NULL, !!after, after ? &after : NULL, &done));
    if (after) clReleaseEvent(after);
    return done;
}

static void await(cl_event event) { CHECK(clWaitForEvents(1, &event)), clReleaseEvent(event); }

static void step_on(cl_mem buffer) {
    upload(buffer, size, host);
    stir_all(buffer);
    download(buffer, size, host);
}

static void use_write(void) { upload(words, size, host), consume(words); }
static void use_read(void) { scramble_all(), download(words, size, host); }
static void use_step(void) { step_on(words); }

static void use_create(void) {
    cl_mem made = new_buffer(CL_MEM_READ_WRITE, size, host);
    stir_all(made), download(made, size, host);
    clReleaseMemObject(made);
}

static void use_copy(void) {
    CHECK(clEnqueueFillBuffer(queue, words, host, 4, 0, size, 0, NULL, NULL));
    stir_all(words);
    CHECK(clEnqueueCopyBuffer(queue, words, spare, 0, 0, size, 0, NULL, NULL));
    consume(spare);
}

static void *mapped(cl_map_flags flags) {
    return MADE(clEnqueueMapBuffer(queue, words, CL_TRUE, flags, 0, size, 0, NULL, NULL, &status));
}

static void use_map(void) {
    void *bytes = memcpy(mapped(CL_MAP_WRITE_INVALIDATE_REGION), host, size);
    CHECK(clEnqueueUnmapMemObject(queue, words, bytes, 0, NULL, NULL));
    stir_all(words);
    memcpy(host, bytes = mapped(CL_MAP_READ), size);
    CHECK(clEnqueueUnmapMemObject(queue, words, bytes, 0, NULL, NULL));
}

/* The left half of each row. */
static void use_rectangle(void) {
    size_t region[] = {2 * side, side, 1}, pitch = 4 * side;
    CHECK(clEnqueueWriteBufferRect(queue, words, CL_TRUE, zero, zero, region, pitch, 0, 0, 0, host, 0, NULL, NULL));
    stir_all(words);
    CHECK(clEnqueueReadBufferRect(queue, words, CL_TRUE, zero, zero, region, pitch, 0, 0, 0, host, 0, NULL, NULL));
}

static void use_sub_buffer(void) {
    cl_buffer_region all = {0, size};
    cl_mem part = MADE(clCreateSubBuffer(words, 0, CL_BUFFER_CREATE_TYPE_REGION, &all, &status));
    step_on(part);
    clReleaseMemObject(part);
}

static void use_image(void) {
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, side, side};
    size_t region[] = {side, side, 1};
    for (int n = 0; n < 2 && !turn; n++) {
        images[n] = MADE(clCreateImage(context, 0, &format, &shape, NULL, &status));
        ARG(swizzle, n, images[n]);
    }
    CHECK(clEnqueueWriteImage(queue, images[0], CL_TRUE, zero, region, 0, 0, host, 0, NULL, NULL));
    launch(swizzle, side, side);
    CHECK(clEnqueueReadImage(queue, images[1], CL_TRUE, zero, region, 0, 0, host, 0, NULL, NULL));
}

static void use_launches(void) {
    upload(words, size, host);
    ARG(stir, 0, words);
    for (int n = 0; n < 1000; n++) launch(stir, size / 64, 0);
    download(words, size, host);
}

static void use_finish(void) { stir_all(words), CHECK(clFinish(queue)); }
static void use_event(void) { await(stir_once(profiled, words, NULL)); }

static void use_user_event(void) {
    cl_event gate = MADE(clCreateUserEvent(context, &status));
    clRetainEvent(gate);
    cl_event done = stir_once(queue, words, gate);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE)), clReleaseEvent(gate);
    await(done);
}

static void notify(cl_event event, cl_int status, void *unused) { sem_post(&called); }

static void use_callback(void) {
    cl_event done = stir_once(queue, words, NULL);
    CHECK(clSetEventCallback(done, CL_COMPLETE, notify, NULL)), CHECK(clFlush(queue));
    sem_wait(&called);
    clReleaseEvent(done);
}

/* Four chains of 25 launches. */
static void use_out_of_order(void) {
    cl_event last[LANES] = {0};
    for (int n = 0; n < 25 * LANES; n++)
        last[n % LANES] = stir_once(unordered, lanes[n % LANES].words, last[n % LANES]);
    for (int n = 0; n < LANES; n++) await(last[n]);
}

static void *steps(void *which) {
    __auto_type lane = lanes[(size_t)which];
    char bytes[64] = {0};
    for (int n = 0; n < 25; n++) {
        CHECK(clEnqueueWriteBuffer(lane.queue, lane.words, CL_TRUE, 0, 64, bytes, 0, NULL, NULL));
        CHECK(clEnqueueNDRangeKernel(lane.queue, lane.kernel, 1, NULL, &one, NULL, 0, NULL, NULL));
        CHECK(clEnqueueReadBuffer(lane.queue, lane.words, CL_TRUE, 0, 64, bytes, 0, NULL, NULL));
    }
    return NULL;
}

/* Four threads of 25 steps. */
static void use_threads(void) {
    pthread_t threads[LANES];
    for (size_t n = 0; n < LANES; n++) pthread_create(threads + n, NULL, steps, (void *)n);
    for (size_t n = 0; n < LANES; n++) pthread_join(threads[n], NULL);
}

static void build_and_run(long salt) {
    char source[99];
    sprintf(source, "kernel void k(global long *a) { *a = %ld; }", salt);
    cl_program built = build(source);
    cl_kernel kernel = MADE(clCreateKernel(built, "k", &status));
    ARG(kernel, 0, words), launch(kernel, 1, 0), CHECK(clFinish(queue));
    clReleaseKernel(kernel), clReleaseProgram(built);
}

static void use_new_build(void) { build_and_run(now() * 1e9); }
static void use_known_build(void) { build_and_run(1); }

#define USE(name) {#name, use_##name}
static const struct { const char *name; void (*use)(void); } features[] = {
    USE(write),     USE(read),       USE(step),     USE(create),       USE(copy),    USE(map),
    USE(rectangle), USE(sub_buffer), USE(image),    USE(launches),     USE(finish),  USE(event),
    USE(callback),  USE(user_event), USE(threads),  USE(out_of_order), USE(new_build),
    USE(known_build), {NULL},
};

static uint64_t mixed(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    return (x ^ x >> 27) * 0x94d049bb133111eb;
}

static int rising(const void *a, const void *b) { return *(double *)a > *(double *)b ? 1 : -1; }

/* The first turn is not timed. Its result is printed, to compare with another driver's. */
static void measure(const char *label, void (*use)(void), uint64_t salt) {
    static double times[MOST_TURNS];
    double spent = 0;
    uint64_t digest = 0;
    host = malloc(size);
    words = new_buffer(CL_MEM_READ_WRITE, size, NULL);
    spare = new_buffer(CL_MEM_READ_WRITE, size, NULL);
    for (turn = 0; turn <= LEAST_TURNS || (spent < 0.1 && turn < MOST_TURNS); turn++) {
        uint64_t start = mixed(turn ? salt + turn : size);
        for (size_t at = 0; at < size / 8; at++) host[at] = mixed(start + at * 0x9e3779b97f4a7c15);
        double began = now();
        use();
        times[turn] = now() - began;
        spent += turn ? times[turn] : 0;
        for (size_t at = 0; !turn && at < size / 8; at++) digest = 31 * digest + host[at];
    }
    qsort(times + 1, turn - 1, sizeof *times, rising);
    printf("%s: %.4e\n%s digest: %u\n", label, times[turn / 2], label, (cl_uint)(mixed(digest) >> 32));
    fflush(stdout);
    CHECK(clFinish(queue));
    for (int n = 0; n < 2 && images[n]; images[n++] = NULL) clReleaseMemObject(images[n]);
    clReleaseMemObject(words), clReleaseMemObject(spare), free(host);
}

int main(int argc, char **argv) {
    static char source[4096];
    FILE *file = argc > 1 ? fopen(argv[1], "r") : NULL;
    check(!file || !fread(source, 1, sizeof source - 1, file), "reading the kernels");
    begin(source);
    scramble = kernel_named("scramble"), peek = kernel_named("peek");
    stir = kernel_named("stir"), swizzle = kernel_named("swizzle");
    seen = new_buffer(CL_MEM_WRITE_ONLY, 4, NULL);
    unordered = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    profiled = new_queue(CL_QUEUE_PROFILING_ENABLE);
    sem_init(&called, 0, 0);
    for (int n = 0; n < LANES; n++) {
        lanes[n].queue = new_queue(0), lanes[n].kernel = kernel_named("stir");
        lanes[n].words = new_buffer(CL_MEM_READ_WRITE, 64, source);
        ARG(lanes[n].kernel, 0, lanes[n].words);
    }
    for (char **label = argv + 2; *label; label++) {
        char name[32];
        int found = 0;
        check(sscanf(*label, "%31[^:]:%zu", name, &size) != 2 || size % 64, "reading NAME:BYTES");
        while (features[found].name && strcmp(features[found].name, name)) found++;
        check(!features[found].name, "finding the feature");
        for (side = 1; 16 * side * side <= size;) side *= 2;
        measure(*label, features[found].use, now() * 1e9);
    }
}
