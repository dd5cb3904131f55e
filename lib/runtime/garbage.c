#include "runtime/garbage.h"

#include <string.h>

#include "core/clock.h"
#include "runtime/control/windows.h"
#include "runtime/entry.h"
#include "runtime/objects.h"
#include "runtime/record.h"

/* A program can have thousands of short passes a second. So they are added up, and make one event once their
 * sum is as long as a long pass. A sum that grows too slowly to matter is forgotten.
 *
 * A pass counts as short by its CPU time, and adds only that, so that a wait for a core is not taken for one.
 */
#define LONG_PASS TG_MILLISECOND
#define LONGEST_RUN (50 * TG_MILLISECOND)
#define LEAST_REST (LONG_PASS / 4) /* A long pass ends a run, which is kept if it has this sum. */

enum {
    OLDEST_GENERATION = 2,
    METH_VARARGS = 1,
};

/* X(result, name, parameters). Python's objects are all `void *` here. */
#define PYTHON_FUNCTIONS(X) \
    X(int, Py_AddPendingCall, (int (*)(void *), void *)) \
    X(int, Py_IsInitialized, (void)) \
    X(void *, Py_BuildValue, (const char *, ...)) \
    X(void, Py_DecRef, (void *)) \
    X(int, PyArg_ParseTuple, (void *, const char *, ...)) \
    X(void *, PyCFunction_NewEx, (void *, void *, void *)) \
    X(void *, PyDict_GetItemString, (void *, const char *)) \
    X(void, PyErr_Clear, (void)) \
    X(void *, PyImport_GetModuleDict, (void)) \
    X(void *, PyInterpreterState_Get, (void)) \
    X(int64_t, PyInterpreterState_GetID, (void *)) \
    X(int, PyList_Append, (void *, void *)) \
    X(long, PyLong_AsLong, (void *)) \
    X(int, PyModule_AddStringConstant, (void *, const char *, const char *)) \
    X(void *, PyModule_New, (const char *)) \
    X(void *, PyObject_CallMethod, (void *, const char *, const char *, ...)) \
    X(void *, PyObject_GetAttrString, (void *, const char *))

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define POINTER(result, name, parameters) result(*name) parameters;
static struct {
    PYTHON_FUNCTIONS(POINTER)
} python;

struct passes {
    int64_t count, duration;
    int64_t first_start, last_end;
    int64_t generation; /* It is the oldest that was collected. */
};

/* Python runs one collection at a time, so these need no lock. */
static int64_t pass_start; /* It is 0 if the pass began outside a window. */
static int64_t cpu_at_start;
static struct passes run;

static int64_t thread_cpu_time(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * TG_SECOND + time.tv_nsec;
}

static void record(struct passes passes)
{
    struct tg_new_arg args[] = {{"generation", TG_ARG_INTEGER, passes.generation},
                                {TG_KEY_COUNT, TG_ARG_INTEGER, passes.count}};
    struct tg_new_event event = {.kind = TG_GARBAGE_COLLECTION,
                                 .label = {TG_COLLECTION_NAME, args, passes.count > 1 ? 2 : 1},
                                 .start = passes.last_end - passes.duration,
                                 .end = passes.last_end};
    if (!tg_enter_to_record())
        return;
    tg_record_event(tg_windows_window_step_at(tg_session, event.start), &event);
    tg_leave();
}

static void end_pass(int64_t start, int64_t end, int64_t generation)
{
    int64_t used = TG_MIN(thread_cpu_time() - cpu_at_start, end - start);
    if (used >= LONG_PASS || generation >= OLDEST_GENERATION) {
        if (run.duration >= LEAST_REST && start - run.first_start <= LONGEST_RUN)
            record(run);
        run = (struct passes){0};
        record((struct passes){1, end - start, start, end, generation});
        return;
    }
    if (run.count == 0 || start - run.first_start > LONGEST_RUN)
        run = (struct passes){.first_start = start};
    run = (struct passes){run.count + 1, run.duration + used, run.first_start, end,
                          TG_MAX(run.generation, generation)};
    if (run.duration >= LONG_PASS) {
        record(run);
        run = (struct passes){0};
    }
}

static bool is_wanted(void)
{
    return tg_records(TG_SOURCE_OS | TG_SOURCE_STACKS);
}

/* Python calls this with the phase and a dictionary, before and after each pass. */
static void *on_collection(void *self, void *arguments)
{
    (void)self;
    const char *phase;
    void *details;
    int64_t start = pass_start;
    pass_start = 0;
    /* Every Python collects once more as it ends, which is no work of the program. */
    bool records = tg_window_step() && is_wanted() && python.Py_IsInitialized();
    if (records && python.PyArg_ParseTuple(arguments, "sO", &phase, &details)) {
        int64_t now = tg_now();
        void *generation = start ? python.PyDict_GetItemString(details, "generation") : NULL;
        if (strcmp(phase, "start") == 0) {
            pass_start = now;
            cpu_at_start = thread_cpu_time();
        } else if (generation) {
            end_pass(start, now, python.PyLong_AsLong(generation));
        }
    }
    python.PyErr_Clear();
    return python.Py_BuildValue("");
}

/* An import would run Python code: the program's import hooks, and its signal handlers, whose exceptions we
 * would swallow. So this makes a module of its own, as importlib does. All share one list of callbacks. */
static void *make_gc_module(void)
{
    void *importer = python.PyDict_GetItemString(python.PyImport_GetModuleDict(), "_imp");
    void *spec = importer ? python.PyModule_New("spec") : NULL;
    void *module = spec && python.PyModule_AddStringConstant(spec, "name", "gc") == 0
                       ? python.PyObject_CallMethod(importer, "create_builtin", "(O)", spec)
                       : NULL;
    void *result = module ? python.PyObject_CallMethod(importer, "exec_builtin", "(O)", module) : NULL;
    python.Py_DecRef(spec);
    python.Py_DecRef(result ? result : module);
    return result ? module : NULL;
}

static int add_callback(void *unused)
{
    (void)unused;
    static struct {
        const char *name;
        void *(*call)(void *, void *);
        int flags;
        const char *description;
    } method = {"tracegather", on_collection, METH_VARARGS, "Records garbage collections."};
    bool is_main_interpreter = python.PyInterpreterState_GetID(python.PyInterpreterState_Get()) == 0;
    void *module = is_main_interpreter ? make_gc_module() : NULL;
    void *callbacks = module ? python.PyObject_GetAttrString(module, "callbacks") : NULL;
    void *callback = callbacks ? python.PyCFunction_NewEx(&method, NULL, NULL) : NULL;
    if (callback)
        python.PyList_Append(callbacks, callback);
    python.PyErr_Clear();
    python.Py_DecRef(callback);
    python.Py_DecRef(callbacks);
    python.Py_DecRef(module);
    return 0;
}

static int find_python(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
#define ROW(result, name, parameters) {#name, (void **)&python.name},
    static const struct tg_wanted_function functions[] = {PYTHON_FUNCTIONS(ROW)};
    return tg_object_find_all(info, functions, TG_COUNT(functions));
}

void tg_follow_garbage_collections(void)
{
    static atomic_bool is_asked;
    if (!is_wanted() || tg_session->setup.is_waiting || atomic_exchange(&is_asked, true))
        return;
    is_asked = dl_iterate_phdr(find_python, NULL) && python.Py_IsInitialized() &&
               python.Py_AddPendingCall(add_callback, NULL) == 0;
}
