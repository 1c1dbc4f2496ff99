# make rv32 | m4    the library for a microcontroller, with its sizes checked against the budget
# make host         the library for this machine
# make sanitized    the same under AddressSanitizer and UndefinedBehaviorSanitizer
# make fuzzer       libFuzzer's program for the decoder

BUILD ?= build
include toolchains.mk

SOURCES := $(wildcard src/*.c)
HEADERS := $(wildcard src/*.h include/*.h include/CL/*.h)

.PHONY: all rv32 m4 host sanitized fuzzer clean
all: rv32 m4 host
host sanitized: %: $(BUILD)/%/liboutboard-nano.a
fuzzer: $(BUILD)/fuzzer

rv32 m4: %: $(BUILD)/%/liboutboard-nano.a
	@python3 tools/budget.py $(TOOLS_$@) $<

define LIBRARY
$(BUILD)/$1/%.o: src/%.c $(HEADERS) toolchains.mk
	@mkdir -p $$(@D)
	$(CC_$1) $(FLAGS_$1) $(STRICT) -ffreestanding -Iinclude -c -o $$@ $$<
$(BUILD)/$1/liboutboard-nano.a: $(SOURCES:src/%.c=$(BUILD)/$1/%.o)
	$(TOOLS_$1)ar rcs $$@ $$^
endef
$(foreach target,rv32 m4 host sanitized,$(eval $(call LIBRARY,$(target))))

$(BUILD)/fuzzer: ../tests/nano/fuzz.c $(SOURCES) $(HEADERS)
	@mkdir -p $(@D)
	clang $(FLAGS_sanitized) -fsanitize=fuzzer $(STRICT) -Iinclude -Isrc -o $@ $< $(SOURCES)

clean:
	rm -rf $(BUILD)
