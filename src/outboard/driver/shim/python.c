/* Finds the program's Python, or starts one that the program will not notice. */
#include "python.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#define MANIFEST_FORMAT "2"
#define BUILT_FOR Py_STRINGIFY(PY_MAJOR_VERSION) "." Py_STRINGIFY(PY_MINOR_VERSION) "."

struct python py;
struct manifest manifest = {"", "", "", "", "", "outboard"};
bool embedded;

static bool found;
static pthread_key_t thread_state;

static bool refuse(const char *cause) {
    fprintf(stderr, "outboard: cannot start Python (%s). Run `outboard doctor`.\n", cause);
    return false;
}

/* The manifest lies beside the link that the shim was opened by. Its fields end in NUL. */
static bool read_manifest(void) {
    Dl_info self;
    char path[PATH_MAX];
    if (!dladdr(&py, &self)) return false;
    const char *slash = strrchr(self.dli_fname, '/');
    int folder = slash ? slash + 1 - self.dli_fname : 0;
    snprintf(path, sizeof path, "%.*smanifest", folder, self.dli_fname);
    FILE *file = fopen(path, "re");
    if (!file) return false;
    char *fields[7] = {0};
    bool whole = true;
    for (size_t i = 0; i < 7; i++) whole &= getdelim(&fields[i], &(size_t){0}, '\0', file) > 0;
    fclose(file);
    if (!whole || strcmp(fields[0], MANIFEST_FORMAT)) return false;
    manifest = (struct manifest){fields[1], fields[2], fields[3], fields[4], fields[5], fields[6]};
    return true;
}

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
    if (strncmp(py.Py_GetVersion(), BUILT_FOR, strlen(BUILT_FOR)))
        return refuse("the program links to another version");
    PyPreConfig early;
    py.PyPreConfig_InitIsolatedConfig(&early);
    early.utf8_mode = 1;
    PyStatus status = py.Py_PreInitialize(&early);
    if (py.PyStatus_Exception(status)) return refuse(status.err_msg);

    PyConfig config;
    py.PyConfig_InitIsolatedConfig(&config);
    config.site_import = 0;
    py.PyConfig_SetBytesString(&config, &config.executable, manifest.executable);
    py.PyConfig_SetBytesString(&config, &config.home, manifest.home);
    status = py.Py_InitializeFromConfig(&config);
    py.PyConfig_Clear(&config);
    if (py.PyStatus_Exception(status)) return refuse(status.err_msg);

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
    if (!(py.name = dlsym(library, #name))) return refuse("it lacks " #name);

static bool open_python(void) {
    bool registered = read_manifest();
    void *library = RTLD_DEFAULT;
    if (!dlsym(library, "Py_IsInitialized")) {
        if (!registered) return refuse("the driver's registration is missing or out of date");
        if (!*manifest.library) return refuse("this Python has no shared library");
        /* Global, because extension modules expect to find Python's symbols there. */
        if (!(library = dlopen(manifest.library, RTLD_LAZY | RTLD_GLOBAL))) return refuse(dlerror());
    }
    JOINING(RESOLVE)
    if (py.Py_IsInitialized()) return true;
    STARTING(RESOLVE)
    return start_python();
}

static void open_once(void) { found = open_python(); }

bool find_python(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return found;
}
