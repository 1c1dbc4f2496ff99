/* libFuzzer's entry: a program that uses nano, against a server that says whatever the input says.
 *
 * The first byte picks the buffer's size and one of four modes. In two, the input is the link's
 * bytes as they are. In the others it is cut into sound packets, and so reaches the messages. */
#include <stdlib.h>
#include <string.h>

#include "nano.h"

static const uint8_t *input, *input_end;
static uint8_t packet[8 + 255], *packet_next, *packet_end;
static bool wrapped, greeted;

static bool fuzz_send(void *link, const void *bytes, size_t size, bool last, uint32_t *patience)
{
    (void)link, (void)last, (void)patience;
    for (size_t i = 0; i < size; i++)
        (void)((const volatile uint8_t *)bytes)[i];
    return true;
}

static void wrap(void)
{
    size_t size = nano.open ? *input++ : 1;
    if (nano.open && size > (size_t)(input_end - input))
        size = (size_t)(input_end - input);
    uint8_t kind = nano.open ? KIND_DATA : greeted ? KIND_PROOF : KIND_HELLO;
    const uint8_t headers[] = {
        (6 + size) & 255, (6 + size) >> 8, 0, CPX_APP, kind,
        nano.session, nano.sequence_in & 255, nano.sequence_in >> 8};
    memcpy(packet, headers, 8);
    packet[8] = kind == KIND_HELLO ? PROTOCOL_VERSION : VERDICT_ADMITTED;
    greeted = kind == KIND_HELLO;
    if (nano.open) {
        memcpy(packet + 8, input, size);
        input += size;
    }
    packet_next = packet;
    packet_end = packet + 8 + size;
}

static int fuzz_receive(void *link, void *bytes, size_t size, uint32_t *patience)
{
    (void)link;
    memset(bytes, 0, size); /* Nano must own all the room that it offers. */
    if (wrapped && packet_next == packet_end && input < input_end)
        wrap();
    if (wrapped ? packet_next == packet_end : input == input_end)
        return (int)(*patience = 0);
    *(uint8_t *)bytes = wrapped ? *packet_next++ : *input++;
    return 1;
}

/* Each target is a heap block of its exact size, so that the sanitizer sees any stray byte. */
static void use_nano(void)
{
    const char *source = "";
    const size_t one = 1;
    uint8_t *small = malloc(3), *large = malloc(40), *name = malloc(8);
    cl_event event = NULL;
    cl_int state;
    cl_device_id device = THE_DEVICE;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    cl_mem buffer = clCreateBuffer(context, 0, 40, NULL, NULL);
    memset(large, 1, 40);
    for (cl_uint i = 0; i < 20; i++)
        if (clSetKernelArg(kernel, i, sizeof buffer, &buffer) && clSetKernelArg(kernel, i, 9, NULL))
            clSetKernelArg(kernel, i, 40, large);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 3, small, 0, NULL, &event);
    clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 40, large, 0, NULL, NULL);
    clBuildProgram(clCreateProgramWithSource(context, 1, &source, NULL, NULL), 0, 0, 0, 0, 0);
    clGetDeviceInfo(device, CL_DEVICE_NAME, 8, name, NULL);
    size_t size = 0;
    cl_mem file = clCreateBufferFromFileOUTBOARD(context, 0, "f", &size, NULL);
    clEnqueueReadBuffer(queue, file, CL_TRUE, size - 3, 3, small, 0, NULL, NULL);
    clWaitForEvents(1, &event);
    clFinish(queue);
    free(small), free(large), free(name); /* Once finished or failed, nano must let go of them. */
    clFinish(queue);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseMemObject(buffer);
    clReleaseMemObject(file);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum outboard_nano_framing framings[] = {
        OUTBOARD_NANO_CPX, OUTBOARD_NANO_SERIAL, OUTBOARD_NANO_CPX, OUTBOARD_NANO_CPX_STM32};
    if (!size)
        return 0;
    struct outboard_nano_config config = {
        .send = fuzz_send,
        .receive = fuzz_receive,
        .framing = framings[*data & 3],
        .timeout = 1000,
        .buffer_size = 16 + (*data & ~3),
        .objects_size = 172,
        .token = "token",
    };
    config.buffer = malloc(config.buffer_size);
    config.objects = malloc(config.objects_size);
    wrapped = *data & 2;
    input = data + 1;
    input_end = data + size;
    packet_next = packet_end;
    greeted = false;
    memset(&nano, 0, sizeof nano);
    outboard_nano_start(&config);
    use_nano();
    free(config.buffer);
    free(config.objects);
    return 0;
}
