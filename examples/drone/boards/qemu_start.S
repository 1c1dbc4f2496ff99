/* Start-up for QEMU's `virt` board. QEMU loads .data and zeroes .bss. */
#define FINISHER 0x100000

    .section .text.start, "ax"
    .global _start
_start:
    la t0, trap
    csrw mtvec, t0
    /* Lock all below the stack against writes, so that running out of RAM is a trap. */
    la t0, stack_bottom
    srli t0, t0, 2
    csrw pmpaddr1, t0
    la t0, _start
    srli t0, t0, 2
    csrw pmpaddr0, t0
    li t0, 0x8D00 /* entry 1: locked, up to its address, read and execute */
    csrw pmpcfg0, t0
    la sp, stack_top
    call main
finish:
    slli a0, a0, 16
    li t0, 0x3333
    or a0, a0, t0
    li t0, FINISHER
    sw a0, (t0)
1:  j 1b

    .balign 4
trap:
    li a0, 3
    j finish

    .text
    .global semihost
    .balign 16
    .option norvc
semihost:
    slli zero, zero, 0x1f
    ebreak
    srai zero, zero, 7
    ret
