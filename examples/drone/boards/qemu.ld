/* A microcontroller with `ram_bytes` of RAM, beside the camera's frames. The stack gets what the
 * variables leave, and lies lowest, so that it overflows into flash. */
ENTRY(_start)
SECTIONS {
    . = 0x80000000;
    .text : { *(.text.start) *(.text*) *(.rodata* .srodata*) }
    . = ALIGN(4096);
    stack_bottom = .;
    . += (ram_bytes - SIZEOF(.data) - SIZEOF(.bss)) & ~15;
    stack_top = .;
    .data : { *(.sdata* .data*) . = ALIGN(4); }
    .bss : { *(.sbss* .bss*) . = ALIGN(4); }
    ASSERT(SIZEOF(.data) + SIZEOF(.bss) < ram_bytes, "the variables alone fill the RAM")
    .frame (NOLOAD) : ALIGN(4096) { *(.frame) }
}
