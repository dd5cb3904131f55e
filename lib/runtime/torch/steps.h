/* The steps that the hooks count from PyTorch's optimizers. Any steps that the user marks go before them. */
#ifndef TG_RUNTIME_TORCH_STEPS_H
#define TG_RUNTIME_TORCH_STEPS_H

/* Begins a step, unless the user marks them. */
void tg_torch_begin_step(void);

/* Leaves the steps to tracegather_step() for good, which numbers them from the start. */
void tg_torch_yield_steps(void);

/* A step begins whenever one ends, so the last one is only the program's wrap-up. This takes it back, though
 * its events keep its number. */
void tg_torch_end_steps(void);

#endif
