#include "qemu_virt.h"

#define UART_DATA (*(volatile uint8_t *)0x10000000)
#define UART_STATUS (*(volatile uint8_t *)0x10000005)
#define HAS_BYTE 0x01
#define HAS_ROOM 0x20

#define TIMER (*(volatile uint32_t *)0x0200BFF8)
#define TICKS_IN_MILLISECOND 10000

/* Waits for a bit of the UART's status. `*clock` is when `*patience` was last lowered. */
static bool await(uint8_t bit, uint32_t *clock, uint32_t *patience)
{
    while (!(UART_STATUS & bit)) {
        if (!*patience)
            return false;
        uint32_t now = TIMER / TICKS_IN_MILLISECOND;
        *patience -= now != *clock;
        *clock = now;
    }
    return true;
}

bool outboard_nano_uart_send(void *link, const void *bytes, size_t size, bool last,
                             uint32_t *patience)
{
    uint32_t clock = TIMER / TICKS_IN_MILLISECOND;
    (void)link, (void)last;
    for (const uint8_t *next = bytes; size--; next++) {
        if (!await(HAS_ROOM, &clock, patience))
            return false;
        UART_DATA = *next;
    }
    return true;
}

int outboard_nano_uart_receive(void *link, void *bytes, size_t size, uint32_t *patience)
{
    uint32_t clock = TIMER / TICKS_IN_MILLISECOND;
    (void)link, (void)size;
    if (!await(HAS_BYTE, &clock, patience))
        return 0;
    *(uint8_t *)bytes = UART_DATA;
    return 1;
}
