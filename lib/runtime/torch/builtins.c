/* Offers the functions of torch.h that run in every step as Python's built-in functions. Between two steps
 * the processor's caches forget ctypes, whose calls then cost several times as much as these. Only our own
 * hooks call them, so the number of arguments is not checked. */
#include <stdlib.h>
#include <string.h>

#include "core/array.h"
#include "core/model.h"
#include "runtime/python_api.h"
#include "runtime/torch/torch.h"

static int64_t number_in(void *object)
{
    return tg_python_api.PyLong_AsLong(object);
}

/* An argument of the wrong type has left an exception. */
static void *result_of(int64_t number)
{
    return tg_python_api.PyErr_Occurred() ? NULL : tg_python_api.PyLong_FromLong(number);
}

static void *step(void *self, void *const *arguments, ssize_t count)
{
    (void)self, (void)arguments, (void)count;
    tracegather_torch_step();
    return result_of(0);
}

/* It takes the phase, and for a forward phase also the module and the tokens. */
static void *enter(void *self, void *const *arguments, ssize_t count)
{
    (void)self;
    const char *phase = tg_python_api.PyBytes_AsString(arguments[0]);
    if (phase && count == 1)
        tracegather_torch_enter(phase, NULL, TG_NONE);
    else if (phase)
        tracegather_torch_enter(phase, tg_python_api.PyBytes_AsString(arguments[1]), number_in(arguments[2]));
    return result_of(0);
}

static void *leave(void *self, void *const *arguments, ssize_t count)
{
    (void)self, (void)arguments, (void)count;
    tracegather_torch_leave();
    return result_of(0);
}

static void *enter_load(void *self, void *const *arguments, ssize_t count)
{
    (void)self, (void)arguments, (void)count;
    return result_of(tracegather_torch_enter_load());
}

static void *leave_load(void *self, void *const *arguments, ssize_t count)
{
    (void)self, (void)count;
    tracegather_torch_leave_load(number_in(arguments[0]), number_in(arguments[1]), number_in(arguments[2]));
    return result_of(0);
}

/* It takes the kind, the group, the sequence, the peer, the tag, whether gloo's ranges will complete the
 * operation, and then each size. */
static void *enter_post(void *self, void *const *arguments, ssize_t count)
{
    enum {
        FIRST_SIZE = 6
    };
    (void)self;
    int64_t only_size = 0, size_count = count - FIRST_SIZE;
    int64_t *sizes = size_count > 1 ? calloc((size_t)size_count, sizeof *sizes) : &only_size;
    if (!sizes)
        return tg_python_api.PyErr_NoMemory();
    for (int64_t i = 0; i < size_count; i++)
        sizes[i] = number_in(arguments[FIRST_SIZE + i]);
    int64_t post =
        tg_python_api.PyErr_Occurred()
            ? TG_NONE
            : tracegather_torch_enter_post((int)number_in(arguments[0]), (int32_t)number_in(arguments[1]),
                                           number_in(arguments[2]), (int32_t)number_in(arguments[3]),
                                           (int32_t)number_in(arguments[4]), sizes,
                                           number_in(arguments[5]) ? (int)size_count : 0);
    if (sizes != &only_size)
        free(sizes);
    return result_of(post);
}

static void *leave_post(void *self, void *const *arguments, ssize_t count)
{
    (void)self, (void)count;
    tracegather_torch_leave_post(number_in(arguments[0]));
    return result_of(0);
}

static void *enter_wait(void *self, void *const *arguments, ssize_t count)
{
    (void)self, (void)arguments, (void)count;
    return result_of((int64_t)tracegather_torch_enter_wait());
}

static void *leave_wait(void *self, void *const *arguments, ssize_t count)
{
    (void)self, (void)count;
    tracegather_torch_leave_wait((uint64_t)number_in(arguments[0]));
    return result_of(0);
}

void *tracegather_torch_builtin(const char *name)
{
#define METHOD(function) \
    { \
#function, {.with_array = (function) }, TG_METH_FASTCALL \
    }
    static struct tg_python_method methods[] = {METHOD(step),       METHOD(enter),      METHOD(leave),
                                                METHOD(enter_load), METHOD(leave_load), METHOD(enter_post),
                                                METHOD(leave_post), METHOD(enter_wait), METHOD(leave_wait)};
    for (size_t i = 0; i < TG_COUNT(methods) && tg_python_api_find(); i++)
        if (strcmp(methods[i].name, name) == 0)
            return tg_python_api.PyCFunction_NewEx(&methods[i], NULL, NULL);
    return NULL;
}
