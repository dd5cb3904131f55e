/* Records Python's garbage collections, through a C function in gc.callbacks. The library does not link to
 * Python: it uses only the stable ABI, of the interpreter that the process has loaded. */
#ifndef TG_RUNTIME_GARBAGE_H
#define TG_RUNTIME_GARBAGE_H

/* Asks Python's main thread to add the callback. It does nothing if that has been asked before, if the
 * session has neither the source `os` nor `stacks`, or if no Python is running. The caller needs no GIL. */
void tg_follow_garbage_collections(void);

#endif
