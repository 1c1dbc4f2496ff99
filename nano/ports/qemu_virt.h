/* Nano's link on the 16550 UART of QEMU's RISC-V `virt` board, for `outboard serve --serial`. */
#ifndef OUTBOARD_NANO_QEMU_VIRT_H
#define OUTBOARD_NANO_QEMU_VIRT_H

#include <outboard_nano.h>

bool outboard_nano_uart_send(void *link, const void *bytes, size_t size, bool last,
                             uint32_t *patience);
int outboard_nano_uart_receive(void *link, void *bytes, size_t size, uint32_t *patience);

#endif
