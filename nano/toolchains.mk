# Compilers and flags for each target. The drone example shares them.

STRICT := -std=c99 -pedantic -Wall -Wextra -Werror
BARE := -Os -g -ffreestanding -ffunction-sections -fdata-sections -fcallgraph-info=su

TOOLS_rv32 ?= riscv64-unknown-elf-
CC_rv32 = $(TOOLS_rv32)gcc
FLAGS_rv32 ?= -misa-spec=2.2 -march=rv32imc -mabi=ilp32 $(BARE)

TOOLS_m4 ?= arm-none-eabi-
CC_m4 = $(TOOLS_m4)gcc
FLAGS_m4 ?= -mcpu=cortex-m4 -mthumb $(FLOAT_ABI) $(BARE)

CC_host = $(CC)
FLAGS_host ?= -O2 -g

CC_sanitized = $(CC)
FLAGS_sanitized ?= -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
