/* The embedded front: turns a C call into a call of its handler, and the result or exception back. */
#include "python.h"

enum { MOST_ARGUMENTS = 16 };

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
        parts = py.PyObject_CallFunction(py.PyDict_GetItemString(globals, "boot"), "Nkiyyy",
                                         py.PyLong_FromSize_t((size_t)roots), (unsigned long)PROTOCOL,
                                         embedded, manifest()->executable, manifest()->paths,
                                         warm_name());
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
void leave_embedded(bool last) {
    if (!embedded || !handlers || depth) return;
    struct visit visit;
    enter(&visit, true);
    py.Py_DecRef(py.PyObject_CallFunction(leave, "i", last));
    py.PyErr_Clear();
    left = last;
    depart(&visit);
}

bool embed(void) {
    if (!find_python()) return false;
    struct visit visit;
    enter(&visit, true);
    attach();
    depart(&visit);
    return handlers;
}

bool python_has_ended(void) { return left || !py.Py_IsInitialized(); }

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

static PyObject *value(char *address, size_t size) {
    if (is_safe(size, (uintptr_t)address)) return py.PyBytes_FromStringAndSize(address, size);
    return py.PyMemoryView_FromMemory(address, Py_MIN(size, (size_t)PY_SSIZE_T_MAX), PyBUF_READ);
}

/* The handler's arguments, as a tuple. cl/signatures.py describes the kinds. */
static PyObject *convert(const struct call *call, const uint64_t **wanted) {
    PyObject *items[MOST_ARGUMENTS], **item = items;
    const uint64_t *word = call->words;
    uint64_t dimensions = 0;
    for (const char *kind = call->format; *kind; kind++, word++) {
        void *address = ADDRESS(*word);
        switch (*kind) {
        case 'u': *item++ = py.PyLong_FromSize_t(dimensions = *word); break;
        case 'i': *item++ = py.PyLong_FromLong(*word); break;
        case 's': *item++ = address ? py.PyBytes_FromString(address) : nothing(); break;
        case 'l':
            address = ADDRESS(*++word);
            *item++ = !word[-1] == !address ? words(address, word[-1]) : nothing();
            break;
        case 't': case 'r':
            *item++ = address ? words(address, length_of(*kind, dimensions)) : nothing();
            break;
        case 'v':
            address = ADDRESS(*++word);
            *item++ = address ? value(address, word[-1]) : py.PyLong_FromSize_t(word[-1]);
            break;
        case 'A':
            *item++ = py.PyLong_FromSize_t(word[0]);
            *item++ = py.PyLong_FromSize_t(word[1]); /* Falls through. */
        case 'a': *wanted = word; break;
        default: *item++ = py.PyLong_FromUnsignedLongLong(*word);
        }
    }
    PyObject *tuple = py.PyErr_Occurred() ? NULL : py.PyTuple_New(item - items);
    while (item-- > items)
        if (tuple) py.PyTuple_SetItem(tuple, item - items, *item);
        else py.Py_DecRef(*item);
    return tuple;
}

static int32_t give_bytes(const uint64_t *wanted, PyObject *result) {
    char *bytes;
    Py_ssize_t size;
    if (py.PyBytes_AsStringAndSize(result, &bytes, &size) < 0) return OUT_OF_HOST_MEMORY;
    return give(wanted, bytes, size);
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

void *run_embedded(const struct call *call, int32_t *status) {
    if (python_has_ended() && !is_last_query(call->format)) return *status = OUT_OF_RESOURCES, NULL;

    struct visit visit;
    const uint64_t *wanted = NULL;
    enter(&visit, call->may_block);
    PyObject *arguments = convert(call, &wanted);
    PyObject *handler = py.PyTuple_GetItem(handlers, call->slot);
    PyObject *result = arguments ? py.PyObject_CallObject(handler, arguments) : NULL;

    void *handle = NULL;
    if (result && wanted) *status = give_bytes(wanted, result);
    else if (result && result != none) handle = py.PyLong_AsVoidPtr(result);
    if (py.PyErr_Occurred()) *status = failure();
    py.Py_DecRef(arguments);
    py.Py_DecRef(result);
    depart(&visit);
    return handle;
}
