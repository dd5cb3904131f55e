#include "runtime/garbage.h"

#include <string.h>

#include "core/clock.h"
#include "runtime/control/windows.h"
#include "runtime/entry.h"
#include "runtime/python_api.h"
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
};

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
    bool records = tg_window_step() && is_wanted() && tg_python_api.Py_IsInitialized();
    if (records && tg_python_api.PyArg_ParseTuple(arguments, "sO", &phase, &details)) {
        int64_t now = tg_now();
        void *generation = start ? tg_python_api.PyDict_GetItemString(details, "generation") : NULL;
        if (strcmp(phase, "start") == 0) {
            pass_start = now;
            cpu_at_start = thread_cpu_time();
        } else if (generation) {
            end_pass(start, now, tg_python_api.PyLong_AsLong(generation));
        }
    }
    tg_python_api.PyErr_Clear();
    return tg_python_api.Py_BuildValue("");
}

/* An import would run Python code: the program's import hooks, and its signal handlers, whose exceptions we
 * would swallow. So this makes a module of its own, as importlib does. All share one list of callbacks. */
static void *make_gc_module(void)
{
    void *importer = tg_python_api.PyDict_GetItemString(tg_python_api.PyImport_GetModuleDict(), "_imp");
    void *spec = importer ? tg_python_api.PyModule_New("spec") : NULL;
    void *module = spec && tg_python_api.PyModule_AddStringConstant(spec, "name", "gc") == 0
                       ? tg_python_api.PyObject_CallMethod(importer, "create_builtin", "(O)", spec)
                       : NULL;
    void *result = module ? tg_python_api.PyObject_CallMethod(importer, "exec_builtin", "(O)", module) : NULL;
    tg_python_api.Py_DecRef(spec);
    tg_python_api.Py_DecRef(result ? result : module);
    return result ? module : NULL;
}

static int add_callback(void *unused)
{
    (void)unused;
    static struct tg_python_method method = {
        "tracegather", {on_collection}, TG_METH_VARARGS, "Records garbage collections."};
    bool is_main_interpreter =
        tg_python_api.PyInterpreterState_GetID(tg_python_api.PyInterpreterState_Get()) == 0;
    void *module = is_main_interpreter ? make_gc_module() : NULL;
    void *callbacks = module ? tg_python_api.PyObject_GetAttrString(module, "callbacks") : NULL;
    void *callback = callbacks ? tg_python_api.PyCFunction_NewEx(&method, NULL, NULL) : NULL;
    if (callback)
        tg_python_api.PyList_Append(callbacks, callback);
    tg_python_api.PyErr_Clear();
    tg_python_api.Py_DecRef(callback);
    tg_python_api.Py_DecRef(callbacks);
    tg_python_api.Py_DecRef(module);
    return 0;
}

void tg_follow_garbage_collections(void)
{
    static atomic_bool is_asked;
    if (!is_wanted() || tg_session->setup.is_waiting || atomic_exchange(&is_asked, true))
        return;
    is_asked = tg_python_api_find() && tg_python_api.Py_IsInitialized() &&
               tg_python_api.Py_AddPendingCall(add_callback, NULL) == 0;
}
