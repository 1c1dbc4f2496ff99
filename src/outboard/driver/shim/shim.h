/* What the shim's files share. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

/* Generated from cl/signatures.py and boot.py. */
extern void *const dispatch[];
extern const char table[], boot[];

/* Runs the handler in `slot` and returns its handle, if it makes one. `format` has a letter for
   each kind of parameter; see generate.py. A `*` ahead of them marks a call that may block.
   `status` may be NULL. */
void *call(int slot, int32_t *status, const char *format, ...);

/* Whether Python has been and gone. */
bool ended(void);
