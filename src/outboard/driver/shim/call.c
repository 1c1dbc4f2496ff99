/* Turns a C call into a call of its handler, and the handler's result or exception back. */
#include "python.h"

enum { OUT_OF_RESOURCES = -5, OUT_OF_HOST_MEMORY = -6, INVALID_VALUE = -30, NO_PLATFORM = -1001 };
enum { MOST_ARGUMENTS = 16, PAGE = 4096 };

/* Like every handle, the platform begins with the dispatch table. */
static void *const *platform = dispatch;

/* From attach.py: the handlers by slot, what turns an exception into a code, and the last call. */
static PyObject *handlers, *explain, *leave, *none;
static bool left;

/* Calls in progress on this thread: a destructor or a callback may make one inside another. */
static __thread int depth;

struct visit {
    PyGILState_STATE gil;
    PyObject *exception[3];
};

static void enter(struct visit *visit, bool may_block) {
    visit->gil = take_gil();
    visit->exception[0] = NULL;
    /* A destructor may call while the program's exception is on its way up. */
    if (py.PyErr_Occurred())
        py.PyErr_Fetch(&visit->exception[0], &visit->exception[1], &visit->exception[2]);
    if (depth++ == 0 && !embedded) hold_signals(may_block);
}

static void depart(struct visit *visit) {
    if (--depth == 0 && !embedded) deliver_signals();
    if (visit->exception[0])
        py.PyErr_Restore(visit->exception[0], visit->exception[1], visit->exception[2]);
    py.PyGILState_Release(visit->gil);
}

static void note_end(void) { left = true; }

/* Runs boot.py. Threads may race to, since waiting for another while holding the GIL would hang. */
static void attach(void) {
    PyObject *globals = py.PyDict_New();
    PyObject *code = (py.Py_CompileString)(boot, "<outboard>", Py_file_input);
    PyObject *parts = NULL;
    if (globals && code && py.PyEval_EvalCode(code, globals, globals))
        parts = py.PyObject_CallFunction(py.PyDict_GetItemString(globals, "boot"), "Nyiyyy",
                                         py.PyLong_FromSize_t((size_t)&platform), table, embedded,
                                         manifest.version, manifest.paths, manifest.origin);
    if (parts && py.PyObject_IsTrue(parts)) {
        py.Py_AtExit(note_end); /* The program may start its Python afresh, without these. */
        none = py.Py_BuildValue("");
        explain = py.PyTuple_GetItem(parts, 1);
        leave = py.PyTuple_GetItem(parts, 2);
        handlers = py.PyTuple_GetItem(parts, 0);
    }
    py.PyErr_Clear();
}

/* A program that exits from a signal handler, in the middle of a call, leaves the driver in no
   state to run. A Python program leaves through its own atexit. */
static void exiting(bool last) {
    if (!embedded || !handlers || depth) return;
    struct visit visit;
    enter(&visit, true);
    py.Py_DecRef(py.PyObject_CallFunction(leave, "i", last));
    py.PyErr_Clear();
    left = last;
    depart(&visit);
}

static void begin_exit(void) { exiting(false); }

/* Later than atexit, so that all of the program's own exit handlers still have a driver. */
__attribute__((destructor)) static void end_exit(void) { exiting(true); }

static bool start(void) {
    static bool failed;
    if (handlers) return true;
    /* Outboard's own processes look for real drivers, and must not find this one. */
    if (failed || getenv("OUTBOARD_INSIDE") || !find_python()) return false;
    struct visit visit;
    enter(&visit, true);
    attach();
    depart(&visit);
    failed = !handlers;
    atexit(begin_exit);
    return !failed;
}

bool ended(void) { return handlers && (left || !py.Py_IsInitialized()); }

/* A Python that is tearing its modules down calls itself uninitialised, but still runs destructors
   on one thread, and they may ask about their objects. */
static bool is_last_query(const char *format) {
    return !left && strpbrk(format, "aA") && py.PyGILState_GetThisThreadState() &&
           py.PyGILState_Check();
}

static PyObject *nothing(void) {
    py.Py_IncRef(none);
    return none;
}

/* Handles and sizes are both a word wide. */
static PyObject *words(const size_t *array, size_t count) {
    PyObject *tuple = py.PyTuple_New(count);
    for (size_t i = 0; tuple && i < count; i++)
        py.PyTuple_SetItem(tuple, i, py.PyLong_FromSize_t(array[i]));
    return tuple;
}

/* The size may be wrong, so copy only from the one page that is sure to be there. */
static PyObject *value(char *address, size_t size) {
    if (size <= PAGE - (size_t)address % PAGE) return py.PyBytes_FromStringAndSize(address, size);
    return py.PyMemoryView_FromMemory(address, Py_MIN(size, (size_t)PY_SSIZE_T_MAX), PyBUF_READ);
}

struct answer {
    bool wanted;
    size_t room, *size;
    void *value;
};

/* The handler's arguments, as a tuple. cl/signatures.py describes the kinds. */
static PyObject *convert(const char *format, va_list from, struct answer *answer) {
    PyObject *items[MOST_ARGUMENTS], **item = items;
    uint32_t number = 0;
    size_t size;
    void *address;
    for (; *format; format++) switch (*format) {
        case 'p': *item++ = py.PyLong_FromSize_t((size_t)va_arg(from, void *)); break;
        case 'u': *item++ = py.PyLong_FromSize_t(number = va_arg(from, uint32_t)); break;
        case 'i': *item++ = py.PyLong_FromLong(va_arg(from, int32_t)); break;
        case 'b': *item++ = py.PyLong_FromUnsignedLongLong(va_arg(from, uint64_t)); break;
        case 'z': *item++ = py.PyLong_FromSize_t(va_arg(from, size_t)); break;
        case 's':
            address = va_arg(from, char *);
            *item++ = address ? py.PyBytes_FromString(address) : nothing();
            break;
        case 'l':
            size = va_arg(from, uint32_t);
            address = va_arg(from, void *);
            *item++ = !size == !address ? words(address, size) : nothing();
            break;
        case 't':
        case 'r':
            size = *format == 't' ? 3 : number <= 3 ? number : 0;
            address = va_arg(from, void *);
            *item++ = address ? words(address, size) : nothing();
            break;
        case 'v':
            size = va_arg(from, size_t);
            address = va_arg(from, void *);
            *item++ = address ? value(address, size) : py.PyLong_FromSize_t(size);
            break;
        case 'a':
        case 'A':
            answer->wanted = true;
            answer->room = va_arg(from, size_t);
            answer->value = va_arg(from, void *);
            answer->size = va_arg(from, size_t *);
            if (*format == 'a') break;
            *item++ = py.PyLong_FromSize_t(answer->room);
            *item++ = py.PyLong_FromSize_t((size_t)answer->value);
    }
    PyObject *tuple = py.PyErr_Occurred() ? NULL : py.PyTuple_New(item - items);
    while (item-- > items)
        if (tuple) py.PyTuple_SetItem(tuple, item - items, *item);
        else py.Py_DecRef(*item);
    return tuple;
}

static int32_t give(const struct answer *answer, PyObject *result) {
    char *bytes;
    Py_ssize_t size;
    if (py.PyBytes_AsStringAndSize(result, &bytes, &size) < 0) return OUT_OF_HOST_MEMORY;
    if (answer->value && answer->room < (size_t)size) return INVALID_VALUE;
    if (answer->value) memcpy(answer->value, bytes, size);
    if (answer->size) *answer->size = size;
    return 0;
}

/* The error code for the exception that is set. */
static int32_t failure(void) {
    if (!py.PyErr_GivenExceptionMatches(py.PyErr_Occurred(), *py.PyExc_Exception)) {
        raise_later(); /* KeyboardInterrupt and its kind are the program's. */
        return OUT_OF_RESOURCES;
    }
    PyObject *type, *value, *trace;
    py.PyErr_Fetch(&type, &value, &trace);
    py.PyErr_NormalizeException(&type, &value, &trace);
    PyObject *code = py.PyObject_CallFunction(explain, "OO", value, trace ? trace : none);
    int32_t status = code ? py.PyLong_AsLong(code) : OUT_OF_HOST_MEMORY;
    py.PyErr_Clear();
    PyObject *spent[] = {type, value, trace, code};
    for (size_t i = 0; i < 4; i++) py.Py_DecRef(spent[i]);
    return status;
}

void *call(int slot, int32_t *status, const char *format, ...) {
    int32_t unwanted;
    if (!status) status = &unwanted;
    *status = !start() || (ended() && !is_last_query(format)) ? OUT_OF_RESOURCES : 0;
    if (*status) return NULL;

    struct visit visit;
    struct answer answer = {0};
    va_list from;
    enter(&visit, *format == '*');
    va_start(from, format);
    PyObject *arguments = convert(format, from, &answer);
    va_end(from);
    PyObject *handler = py.PyTuple_GetItem(handlers, slot);
    PyObject *result = arguments ? py.PyObject_CallObject(handler, arguments) : NULL;

    void *handle = NULL;
    if (result && answer.wanted) *status = give(&answer, result);
    else if (result && result != none) handle = py.PyLong_AsVoidPtr(result);
    if (py.PyErr_Occurred()) *status = failure();
    py.Py_DecRef(arguments);
    py.Py_DecRef(result);
    depart(&visit);
    return handle;
}

/* The entry points that cl/signatures.py leaves to the shim. */

EXPORT int32_t clGetPlatformIDs(uint32_t room, void **platforms, uint32_t *count) {
    if (platforms ? !room : !count) return INVALID_VALUE;
    bool present = start();
    if (count) *count = present;
    if (platforms && present) *platforms = &platform;
    return present ? 0 : NO_PLATFORM;
}

EXPORT __typeof__(clGetPlatformIDs) clIcdGetPlatformIDsKHR
    __attribute__((alias("clGetPlatformIDs")));

int32_t clGetPlatformInfo(void *, uint32_t, size_t, void *, size_t *) EXPORT;
extern void clCreateProgramWithIL(void), clGetKernelSubGroupInfoKHR(void);

EXPORT void *clGetExtensionFunctionAddress(const char *name) {
    if (name && !strcmp(name, "clIcdGetPlatformIDsKHR")) return clGetPlatformIDs;
    if (name && !strcmp(name, "clGetPlatformInfo")) return clGetPlatformInfo;
    if (name && !strcmp(name, "clCreateProgramWithILKHR")) return clCreateProgramWithIL;
    if (name && !strcmp(name, "clGetKernelSubGroupInfoKHR")) return clGetKernelSubGroupInfoKHR;
    return NULL;
}

EXPORT void *clGetExtensionFunctionAddressForPlatform(void *asked, const char *name) {
    return asked == &platform ? clGetExtensionFunctionAddress(name) : NULL;
}

EXPORT void *clSVMAlloc(void *context, uint64_t flags, size_t size, uint32_t alignment) {
    return NULL;
}

EXPORT void clSVMFree(void *context, void *address) {}
