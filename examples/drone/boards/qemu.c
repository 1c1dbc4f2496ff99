/* RV32 firmware for QEMU's `virt` board, with nano on the UART and no C library.
 *
 * Semihosting carries what it prints, reads camera.grey, and saves frames to frames.grey. Effort is
 * instructions, leaving out those of the UART's driver, which mostly waits. */
#include "../drone.h"
#include "qemu_virt.h"
#include "token.h"

enum { SEMIHOST_OPEN = 1, SEMIHOST_PRINT = 4, SEMIHOST_WRITE, SEMIHOST_READ, SEMIHOST_SEEK = 10 };
enum { READ_BINARY = 1, WRITE_BINARY = 5 };
int semihost(int operation, const void *arguments);

static int camera, saved;
static cl_uint waited;

void board_print(const char *text)
{
    semihost(SEMIHOST_PRINT, text);
}

void board_capture(cl_uchar *frame)
{
    const uintptr_t arguments[] = {camera, (uintptr_t)frame, FRAME_BYTES}, start[] = {camera, 0};
    for (int tries = 0; tries < 2 && semihost(SEMIHOST_READ, arguments); tries++)
        semihost(SEMIHOST_SEEK, start);
}

void board_save(const cl_uchar *frame)
{
    const uintptr_t arguments[] = {saved, (uintptr_t)frame, FRAME_BYTES};
    semihost(SEMIHOST_WRITE, arguments);
}

static cl_uint instructions(void)
{
    cl_uint count;
    __asm__ volatile("csrr %0, minstret" : "=r"(count));
    return count;
}

cl_uint board_effort(void)
{
    return instructions() - waited;
}

static bool send(void *link, const void *bytes, size_t size, bool last, uint32_t *patience)
{
    waited -= instructions();
    bool sent = outboard_nano_uart_send(link, bytes, size, last, patience);
    waited += instructions();
    return sent;
}

static int receive(void *link, void *bytes, size_t size, uint32_t *patience)
{
    waited -= instructions();
    int got = outboard_nano_uart_receive(link, bytes, size, patience);
    waited += instructions();
    return got;
}

static uint8_t buffer[BUFFER];
static uint32_t objects[OBJECTS / 4];
static const struct outboard_nano_config config = {
    .send = send,
    .receive = receive,
    .framing = OUTBOARD_NANO_SERIAL,
    .timeout = 20000,
    .compress = COMPRESS,
    .buffer = buffer,
    .buffer_size = sizeof buffer,
    .objects = objects,
    .objects_size = sizeof objects,
    .token = TOKEN,
};

int main(void)
{
    static cl_uchar slots[IN_FLIGHT * FRAME_BYTES] __attribute__((section(".frame")));
    static const char in[] = "camera.grey", out[] = "frames.grey";
    static const uintptr_t reading[] = {(uintptr_t)in, READ_BINARY, sizeof in - 1};
    static const uintptr_t writing[] = {(uintptr_t)out, WRITE_BINARY, sizeof out - 1};
    camera = semihost(SEMIHOST_OPEN, reading);
    saved = semihost(SEMIHOST_OPEN, writing);
    return outboard_nano_start(&config) ? 2 : fly(slots, FRAMES);
}
