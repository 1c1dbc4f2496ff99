# The same flight code, four ways. `python fly.py` builds and runs the firmware.
#   firmware   RV32, with nano on QEMU's UART
#   posix      this machine, with nano on a socket (`sanitized`: under ASan and UBSan)
#   desktop    this machine, on its own OpenCL

NANO := ../../nano
BUILD ?= build
include $(NANO)/toolchains.mk

# The firmware's settings. Sizes are in bytes.
FRAMES ?= 8
COMPRESS ?= 1
BUFFER ?= 256
OBJECTS ?= 256
RAM ?= 2048

FLIGHT ?= flight.c world.c tracker.c
SOURCES := print.c $(FLIGHT)
WITH_NANO := $(STRICT) -I. -I$(NANO)/include -I$(NANO)/ports

library = $(MAKE) -C $(NANO) BUILD=$(abspath $(BUILD)) $(abspath $(BUILD))/$1/liboutboard-nano.a

.PHONY: all firmware posix sanitized desktop
all: firmware posix desktop

firmware:
	$(call library,rv32)
	$(CC_rv32) $(FLAGS_rv32) $(TUNE) $(WITH_NANO) -nostdlib -T boards/qemu.ld \
	    -Wl,--gc-sections,--no-warn-rwx-segments,--defsym=ram_bytes=$(RAM) \
	    -DFRAMES=$(FRAMES) -DCOMPRESS=$(COMPRESS) -DBUFFER=$(BUFFER) -DOBJECTS=$(OBJECTS) \
	    -o $(BUILD)/firmware boards/qemu_start.S boards/qemu.c $(NANO)/ports/qemu_virt.c \
	    $(SOURCES) $(BUILD)/rv32/liboutboard-nano.a

posix: TARGET = host
sanitized: TARGET = sanitized
posix sanitized:
	$(call library,$(TARGET))
	$(CC) $(FLAGS_$(TARGET)) $(WITH_NANO) -DNANO -o $(BUILD)/$@.drone boards/hosted.c \
	    $(NANO)/ports/posix.c $(SOURCES) $(BUILD)/$(TARGET)/liboutboard-nano.a

desktop:
	@mkdir -p $(BUILD)
	$(CC) $(FLAGS_host) $(STRICT) -I. -DCL_TARGET_OPENCL_VERSION=120 -o $(BUILD)/$@.drone \
	    boards/hosted.c $(SOURCES) -lOpenCL
