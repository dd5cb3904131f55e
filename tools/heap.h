#ifndef TG_TOOLS_HEAP_H
#define TG_TOOLS_HEAP_H

/* For a command that goes through batches: keeps the first of the heap mapped, in huge pages where the system
 * has them. Page faults are otherwise a fifth of a summary's time. */
void tg_prepare_heap(void);

#endif
