/* Finds the program's Python, or starts one that the program will not notice. */
#include "python.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>

struct python py;
bool embedded;

static bool found;
static pthread_key_t thread_state;

/* Python would make a thread state for each call. Keep one until the thread ends instead. */
PyGILState_STATE take_gil(void) {
    static __thread bool known;
    if (embedded && !known) {
        known = true;
        if (!py.PyGILState_GetThisThreadState()) {
            py.PyGILState_Ensure();
            pthread_setspecific(thread_state, py.PyEval_SaveThread());
        }
    }
    return py.PyGILState_Ensure();
}

static void forget_thread(void *state) {
    py.PyEval_RestoreThread(state);
    py.PyThreadState_Clear(state);
    py.PyThreadState_DeleteCurrent();
}

/* The program's fork must look to Python like os.fork. One made from Python needs no help. */
static __thread bool forking;

static void before_fork(void) {
    if (!(forking = !py.PyGILState_Check())) return;
    take_gil();
    py.PyOS_BeforeFork();
}

static void in_parent(void) {
    if (!forking) return;
    py.PyOS_AfterFork_Parent();
    py.PyGILState_Release(PyGILState_UNLOCKED);
}

static void in_child(void) {
    if (!forking) return;
    py.PyOS_AfterFork_Child();
    py.PyGILState_Release(PyGILState_UNLOCKED);
}

static bool start_python(void) {
    PyPreConfig early;
    py.PyPreConfig_InitIsolatedConfig(&early);
    early.utf8_mode = 1;
    PyStatus status = py.Py_PreInitialize(&early);
    if (py.PyStatus_Exception(status)) return false;

    PyConfig config;
    py.PyConfig_InitIsolatedConfig(&config);
    config.site_import = 0;
    py.PyConfig_SetBytesString(&config, &config.executable, manifest()->executable);
    py.PyConfig_SetBytesString(&config, &config.home, manifest()->home);
    status = py.Py_InitializeFromConfig(&config);
    py.PyConfig_Clear(&config);
    if (py.PyStatus_Exception(status)) return false;

    /* The first import of this module takes over SIGINT, whatever the configuration says. */
    struct sigaction interrupt;
    sigaction(SIGINT, NULL, &interrupt);
    py.Py_DecRef(py.PyImport_ImportModule("_signal"));
    sigaction(SIGINT, &interrupt, NULL);

    embedded = true;
    pthread_key_create(&thread_state, forget_thread);
    pthread_atfork(before_fork, in_parent, in_child);
    py.PyEval_SaveThread();
    return true;
}

#define RESOLVE(name) \
    if (!(py.name = dlsym(library, #name))) return false;

static int is_python(struct dl_phdr_info *object, size_t size, void *unused) {
    return object->dlpi_name && strstr(object->dlpi_name, "libpython");
}

static bool open_python(void) {
    if (!manifest()) return false;
    void *library = RTLD_DEFAULT;
    bool starting = !dlsym(library, "Py_IsInitialized");
    /* One that the program keeps to itself would have its symbols mixed up with a second's. */
    if (starting && (dl_iterate_phdr(is_python, NULL) || !*manifest()->library)) return false;
    /* Global, because extension modules expect to find Python's symbols there. */
    if (starting && !(library = dlopen(manifest()->library, RTLD_LAZY | RTLD_GLOBAL))) return false;
    JOINING(RESOLVE)
    const char *version = py.Py_GetVersion();
    size_t length = strlen(manifest()->version);
    if (strncmp(version, manifest()->version, length) || version[length] != '.') return false;
    if (!starting) return py.Py_IsInitialized();
    STARTING(RESOLVE)
    return start_python();
}

static void open_once(void) { found = open_python(); }

bool find_python(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return found;
}
