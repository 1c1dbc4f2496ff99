/* What Outboard nano adds to OpenCL. */
#ifndef OUTBOARD_NANO_CL_EXT_H
#define OUTBOARD_NANO_CL_EXT_H

#include "cl.h"

#ifdef __cplusplus
extern "C" {
#endif

#define cl_outboard_buffer_from_file 1

/* A buffer that starts as a copy of a file in the server's `--programs` folder. Only the name
 * crosses the link, and the file never changes. `size`, unless it is NULL, gets the buffer's size.
 *
 * It fails with CL_INVALID_VALUE if the name is not that of a file in the folder, and with
 * CL_INVALID_BUFFER_SIZE if the file is empty, or has 4 GiB or more. The session goes on. */
cl_mem clCreateBufferFromFileOUTBOARD(cl_context context, cl_mem_flags flags, const char *name,
                                      size_t *size, cl_int *status);

#ifdef __cplusplus
}
#endif
#endif
