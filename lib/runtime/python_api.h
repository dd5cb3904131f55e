/* The functions of Python's C API that the runtime calls. They are looked up in the process, since the
 * library links no Python, and all are in the stable ABI of Python 3.9. Python's objects are all `void *`
 * here. */
#ifndef TG_RUNTIME_PYTHON_API_H
#define TG_RUNTIME_PYTHON_API_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* X(result, name, parameters) */
#define TG_PYTHON_FUNCTIONS(X) \
    X(int, Py_AddPendingCall, (int (*)(void *), void *)) \
    X(int, Py_IsInitialized, (void)) \
    X(void *, Py_BuildValue, (const char *, ...)) \
    X(void, Py_DecRef, (void *)) \
    X(int, PyArg_ParseTuple, (void *, const char *, ...)) \
    X(char *, PyBytes_AsString, (void *)) \
    X(void *, PyCFunction_NewEx, (void *, void *, void *)) \
    X(void *, PyDict_GetItemString, (void *, const char *)) \
    X(void, PyErr_Clear, (void)) \
    X(void *, PyErr_NoMemory, (void)) \
    X(void *, PyErr_Occurred, (void)) \
    X(void *, PyImport_GetModuleDict, (void)) \
    X(void *, PyInterpreterState_Get, (void)) \
    X(int64_t, PyInterpreterState_GetID, (void *)) \
    X(int, PyList_Append, (void *, void *)) \
    X(long, PyLong_AsLong, (void *)) \
    X(void *, PyLong_FromLong, (long)) \
    X(int, PyModule_AddStringConstant, (void *, const char *, const char *)) \
    X(void *, PyModule_New, (const char *)) \
    X(void *, PyObject_CallMethod, (void *, const char *, const char *, ...)) \
    X(void *, PyObject_GetAttrString, (void *, const char *))

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define TG_PYTHON_POINTER(result, name, parameters) result(*name) parameters;
extern struct tg_python_api {
    TG_PYTHON_FUNCTIONS(TG_PYTHON_POINTER)
} tg_python_api;

/* This is a PyMethodDef. */
struct tg_python_method {
    const char *name;
    union {
        void *(*with_tuple)(void *self, void *arguments);
        void *(*with_array)(void *self, void *const *arguments, ssize_t count);
    };
    int flags;
    const char *description;
};

enum {
    TG_METH_VARARGS = 1,
    TG_METH_FASTCALL = 0x80,
};

/* Fills tg_python_api. Returns false if the process has no such Python. */
bool tg_python_api_find(void);

#endif
