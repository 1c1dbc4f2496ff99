/* Python, found at run time: the program may have its own, or none. So the shim
   links to no libpython, and uses no macro that looks inside an object. */
#include <Python.h>

#include "shim.h"

/* In every Python that the shim may join. */
#define JOINING(X)                                                                                 \
    X(Py_IsInitialized) X(Py_IncRef) X(Py_DecRef) X(Py_BuildValue) X(Py_CompileString)             \
    X(Py_AtExit) X(Py_AddPendingCall) X(Py_MakePendingCalls) X(PyGILState_Ensure)                  \
    X(PyErr_Occurred) X(PyErr_Fetch) X(PyErr_Restore) X(PyErr_NormalizeException) X(PyErr_Clear)   \
    X(PyErr_GivenExceptionMatches) X(PyExc_Exception) X(PyEval_EvalCode) X(PyDict_New)             \
    X(PyDict_GetItemString) X(PyObject_CallFunction) X(PyObject_CallObject) X(PyObject_IsTrue)     \
    X(PyTuple_New) X(PyTuple_GetItem) X(PyTuple_SetItem) X(PyLong_FromLong) X(PyLong_FromSize_t)   \
    X(PyLong_FromUnsignedLongLong) X(PyLong_AsLong) X(PyLong_AsVoidPtr) X(PyBytes_FromString)      \
    X(PyBytes_AsStringAndSize) X(PyBytes_FromStringAndSize) X(PyMemoryView_FromMemory)             \
    X(Py_GetVersion) X(PyGILState_Release) X(PyGILState_Check) X(PyGILState_GetThisThreadState)

/* Needed only in a Python that the shim starts, which is the version that it was built for. */
#define STARTING(X)                                                                                \
    X(PyPreConfig_InitIsolatedConfig) X(Py_PreInitialize)                         \
    X(PyConfig_InitIsolatedConfig) X(PyConfig_SetBytesString) X(PyConfig_Clear)                    \
    X(Py_InitializeFromConfig) X(PyStatus_Exception) X(PyImport_ImportModule)                      \
    X(PyEval_SaveThread) X(PyEval_RestoreThread)                                                   \
    X(PyThreadState_Clear) X(PyThreadState_DeleteCurrent)                                          \
    X(PyOS_BeforeFork) X(PyOS_AfterFork_Parent) X(PyOS_AfterFork_Child)

#define FIELD(name) __typeof__(name) *name;
extern struct python { JOINING(FIELD) STARTING(FIELD) } py;

/* Whether the shim started this Python, in a program that knows nothing of it. */
extern bool embedded;

/* Fills in `py`, starting Python if the program has none. False where that is not safe. */
bool find_python(void);

/* Takes the GIL, on any thread, whether or not that thread has it already. */
PyGILState_STATE take_gil(void);

/* In a Python program, keep its signal handlers from running until the call is over. */
void hold_signals(bool may_block);
void deliver_signals(void);

/* Takes the exception that is set, and raises it again once the program's own code runs. */
void raise_later(void);
