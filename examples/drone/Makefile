# The same flight code, four ways. fly.py and classify.py build and run the firmware.
#   firmware   RV32, with nano on QEMU's UART
#   posix      this machine, with nano on a socket (`sanitized`: under ASan and UBSan)
#   desktop    this machine, on its own OpenCL

NANO := ../../nano
BUILD ?= build
include $(NANO)/toolchains.mk

# The firmware's settings. Sizes are in bytes. Its token is that in OUTBOARD_TOKEN.
FRAMES ?= 8
COMPRESS ?= 1
BUFFER ?= 512
OBJECTS ?= 448
IN_FLIGHT ?= 2
RAM ?= 2048

FLIGHT ?= flight.c world.c tracker.c
HOSTED_PORT ?= $(NANO)/ports/posix.c
SOURCES := print.c compute.c $(FLIGHT)
COMMON := $(STRICT) -I. -DIN_FLIGHT=$(IN_FLIGHT) -DOBJECTS=$(OBJECTS)
WITH_NANO := $(COMMON) -I$(NANO)/include -I$(NANO)/ports

library = $(MAKE) -C $(NANO) BUILD=$(abspath $(BUILD)) $(abspath $(BUILD))/$1/liboutboard-nano.a

.PHONY: all firmware posix sanitized desktop
all: firmware posix desktop

firmware:
	$(call library,rv32)
	printf '#define TOKEN "%s"\n' "$$OUTBOARD_TOKEN" > $(BUILD)/token.h
	$(CC_rv32) $(FLAGS_rv32) $(TUNE) $(WITH_NANO) -nostdlib -T boards/qemu.ld \
	    -Wl,--gc-sections,--no-warn-rwx-segments,--defsym=ram_bytes=$(RAM) \
	    -DFRAMES=$(FRAMES) -DCOMPRESS=$(COMPRESS) -DBUFFER=$(BUFFER) -I$(BUILD) \
	    -o $(BUILD)/firmware boards/qemu_start.S boards/qemu.c $(NANO)/ports/qemu_virt.c \
	    $(SOURCES) $(BUILD)/rv32/liboutboard-nano.a

posix: TARGET = host
sanitized: TARGET = sanitized
posix sanitized:
	$(call library,$(TARGET))
	$(CC) $(FLAGS_$(TARGET)) $(WITH_NANO) -DNANO -o $(BUILD)/$@.drone boards/hosted.c \
	    $(HOSTED_PORT) $(SOURCES) $(BUILD)/$(TARGET)/liboutboard-nano.a

desktop:
	@mkdir -p $(BUILD)
	$(CC) $(FLAGS_host) $(COMMON) -DCL_TARGET_OPENCL_VERSION=120 -o $(BUILD)/$@.drone \
	    boards/hosted.c $(SOURCES) -lOpenCL
