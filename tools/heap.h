/* Tunes malloc for the subcommands that read many batches. */
#ifndef TG_TOOLS_HEAP_H
#define TG_TOOLS_HEAP_H

/* Keeps the start of the heap mapped, in huge pages where the system has them. Every batch is allocated and
 * freed there, and would otherwise fault its pages in again. */
void tg_prepare_heap(void);

#endif
