"""Every entry point, in the order of the loader's dispatch table. The shim is generated from this.

A row is a name and the kinds of its parameters. A kind stands for one or more C parameters and says
what the handler receives:

    pointer     a handle or an address, as an int
    source      the same, for bytes to be read. The `size` before it counts them
    pattern     the same, with the `size` after it
    target      the same, for bytes to be written
    event       the same, for a command's new event
    uint, int   32 bits; `bits` is 64, and `size` is a size_t
    string      bytes, or None
    list        a count and an array of handles: a tuple, or None if the two disagree
    triple      three sizes: a tuple, or None
    range       a size for each dimension, which the `uint` before it counts: a tuple, or None
    value       a size and an address: bytes or a view of them, or the size alone for NULL
    answer      nothing; the shim gives the caller the bytes that the handler returns
    status      nothing; the call returns the handler's handle, and its error code goes here

With `!`, the handler also receives the C parameters of an `answer` or a `status`.

A row that ends `= CODE` is an absent feature, and `= shim` is written in C. A name alone is a slot
that only Windows fills.
"""

TABLE = """
clGetPlatformIDs uint pointer pointer = shim
clGetPlatformInfo pointer uint answer
clGetDeviceIDs pointer bits uint pointer pointer
clGetDeviceInfo pointer uint answer
clCreateContext pointer list pointer pointer status
clCreateContextFromType pointer bits pointer pointer status
clRetainContext pointer
clReleaseContext pointer
clGetContextInfo pointer uint answer
clCreateCommandQueue pointer pointer bits status
clRetainCommandQueue pointer
clReleaseCommandQueue pointer
clGetCommandQueueInfo pointer uint answer
clSetCommandQueueProperty pointer bits uint pointer = INVALID_OPERATION
clCreateBuffer pointer bits size source status
clCreateImage2D pointer bits pointer size size size pointer status
clCreateImage3D pointer bits pointer size size size size size pointer status
clRetainMemObject pointer
clReleaseMemObject pointer
clGetSupportedImageFormats pointer bits uint uint pointer pointer
clGetMemObjectInfo pointer uint answer
clGetImageInfo pointer uint answer
clCreateSampler pointer uint uint uint status
clRetainSampler pointer
clReleaseSampler pointer
clGetSamplerInfo pointer uint answer
clCreateProgramWithSource pointer list pointer status
clCreateProgramWithBinary pointer list pointer pointer pointer status
clRetainProgram pointer
clReleaseProgram pointer
clBuildProgram pointer list string pointer pointer
clUnloadCompiler = SUCCESS
clGetProgramInfo pointer uint answer!
clGetProgramBuildInfo pointer pointer uint answer
clCreateKernel pointer string status
clCreateKernelsInProgram pointer uint pointer pointer
clRetainKernel pointer
clReleaseKernel pointer
clSetKernelArg pointer uint value
clGetKernelInfo pointer uint answer
clGetKernelWorkGroupInfo pointer pointer uint answer
clWaitForEvents list
clGetEventInfo pointer uint answer
clRetainEvent pointer
clReleaseEvent pointer
clGetEventProfilingInfo pointer uint answer
clFlush pointer
clFinish pointer
clEnqueueReadBuffer pointer pointer uint size size target list event
clEnqueueWriteBuffer pointer pointer uint size size source list event
clEnqueueCopyBuffer pointer pointer pointer size size size list event
clEnqueueReadImage pointer pointer uint triple triple size size target list event
clEnqueueWriteImage pointer pointer uint triple triple size size pointer list event
clEnqueueCopyImage pointer pointer pointer triple triple triple list event
clEnqueueCopyImageToBuffer pointer pointer pointer triple triple size list event
clEnqueueCopyBufferToImage pointer pointer pointer size triple triple list event
clEnqueueMapBuffer pointer pointer uint bits size size list event status
clEnqueueMapImage pointer pointer uint bits triple triple pointer pointer list event status
clEnqueueUnmapMemObject pointer pointer pointer list event
clEnqueueNDRangeKernel pointer pointer uint range range range list event
clEnqueueTask pointer pointer list event
clEnqueueNativeKernel pointer pointer pointer size list pointer list pointer = INVALID_OPERATION
clEnqueueMarker pointer event
clEnqueueWaitForEvents pointer list
clEnqueueBarrier pointer
clGetExtensionFunctionAddress string = shim
clCreateFromGLBuffer pointer bits uint status = INVALID_CONTEXT
clCreateFromGLTexture2D pointer bits uint int uint status = INVALID_CONTEXT
clCreateFromGLTexture3D pointer bits uint int uint status = INVALID_CONTEXT
clCreateFromGLRenderbuffer pointer bits uint status = INVALID_CONTEXT
clGetGLObjectInfo pointer pointer pointer = INVALID_GL_OBJECT
clGetGLTextureInfo pointer uint answer = INVALID_GL_OBJECT
clEnqueueAcquireGLObjects pointer list list pointer = INVALID_CONTEXT
clEnqueueReleaseGLObjects pointer list list pointer = INVALID_CONTEXT
clGetGLContextInfoKHR pointer uint answer = INVALID_OPERATION
clGetDeviceIDsFromD3D10KHR
clCreateFromD3D10BufferKHR
clCreateFromD3D10Texture2DKHR
clCreateFromD3D10Texture3DKHR
clEnqueueAcquireD3D10ObjectsKHR
clEnqueueReleaseD3D10ObjectsKHR
clSetEventCallback pointer int pointer pointer
clCreateSubBuffer pointer bits uint pointer status
clSetMemObjectDestructorCallback pointer pointer pointer
clCreateUserEvent pointer status
clSetUserEventStatus pointer int
clEnqueueReadBufferRect pointer pointer uint triple triple triple size size size size target \
    list event
clEnqueueWriteBufferRect pointer pointer uint triple triple triple size size size size pointer \
    list event
clEnqueueCopyBufferRect pointer pointer pointer triple triple triple size size size size \
    list event
clCreateSubDevicesEXT pointer pointer list pointer = INVALID_VALUE
clRetainDeviceEXT pointer = SUCCESS
clReleaseDeviceEXT pointer = SUCCESS
clCreateEventFromGLsyncKHR pointer pointer status = INVALID_CONTEXT
clCreateSubDevices pointer pointer list pointer = INVALID_VALUE
clRetainDevice pointer
clReleaseDevice pointer
clCreateImage pointer bits pointer pointer pointer status
clCreateProgramWithBuiltInKernels pointer list string status = INVALID_VALUE
clCompileProgram pointer list string list pointer pointer pointer
clLinkProgram pointer list string list pointer pointer status!
clUnloadPlatformCompiler pointer
clGetKernelArgInfo pointer uint uint answer
clEnqueueFillBuffer pointer pointer pattern size size size list event
clEnqueueFillImage pointer pointer pointer triple triple list event
clEnqueueMigrateMemObjects pointer list bits list event
clEnqueueMarkerWithWaitList pointer list event
clEnqueueBarrierWithWaitList pointer list event
clGetExtensionFunctionAddressForPlatform pointer string = shim
clCreateFromGLTexture pointer bits uint int uint status = INVALID_CONTEXT
clGetDeviceIDsFromD3D11KHR
clCreateFromD3D11BufferKHR
clCreateFromD3D11Texture2DKHR
clCreateFromD3D11Texture3DKHR
clCreateFromDX9MediaSurfaceKHR
clEnqueueAcquireD3D11ObjectsKHR
clEnqueueReleaseD3D11ObjectsKHR
clGetDeviceIDsFromDX9MediaAdapterKHR
clEnqueueAcquireDX9MediaSurfacesKHR
clEnqueueReleaseDX9MediaSurfacesKHR
clCreateFromEGLImageKHR pointer pointer pointer bits pointer status = INVALID_OPERATION
clEnqueueAcquireEGLObjectsKHR pointer list list pointer = INVALID_OPERATION
clEnqueueReleaseEGLObjectsKHR pointer list list pointer = INVALID_OPERATION
clCreateEventFromEGLSyncKHR pointer pointer pointer status = INVALID_OPERATION
clCreateCommandQueueWithProperties pointer pointer pointer status
clCreatePipe pointer bits uint uint pointer status = INVALID_OPERATION
clGetPipeInfo pointer uint answer = INVALID_MEM_OBJECT
clSVMAlloc pointer bits size uint = shim
clSVMFree pointer pointer = shim
clEnqueueSVMFree pointer list pointer pointer list pointer = INVALID_OPERATION
clEnqueueSVMMemcpy pointer uint pointer pointer size list pointer = INVALID_OPERATION
clEnqueueSVMMemFill pointer pointer pointer size size list pointer = INVALID_OPERATION
clEnqueueSVMMap pointer uint bits pointer size list pointer = INVALID_OPERATION
clEnqueueSVMUnmap pointer pointer list pointer = INVALID_OPERATION
clCreateSamplerWithProperties pointer pointer status
clSetKernelArgSVMPointer pointer uint pointer = INVALID_OPERATION
clSetKernelExecInfo pointer uint value = INVALID_OPERATION
clGetKernelSubGroupInfoKHR pointer pointer uint value answer!
clCloneKernel pointer status
clCreateProgramWithIL pointer pointer size status
clEnqueueSVMMigrateMem pointer list pointer bits list pointer = INVALID_OPERATION
clGetDeviceAndHostTimer pointer pointer pointer
clGetHostTimer pointer pointer
clGetKernelSubGroupInfo pointer pointer uint value answer!
clSetDefaultDeviceCommandQueue pointer pointer pointer = INVALID_OPERATION
clSetProgramReleaseCallback pointer pointer pointer = INVALID_OPERATION
clSetProgramSpecializationConstant pointer uint value
clCreateBufferWithProperties pointer pointer bits size pointer status
clCreateImageWithProperties pointer pointer bits pointer pointer pointer status
clSetContextDestructorCallback pointer pointer pointer
"""


def rows() -> list[tuple[str, list[str], str]]:
    """Each row's name, its kinds, and what follows its `=`."""
    split = (line.partition(" = ") for line in TABLE.strip().splitlines())
    return [(head.split()[0], head.split()[1:], fixed) for head, _, fixed in split]
