/* Brings the hooks of the source torch into a Python that the user has not prepared for them.
 *
 * Our folder goes on PYTHONPATH just before the interpreter reads that, and its sitecustomize.py takes it off
 * again. So a job script may set the variable as it likes, and the program never sees the change. */
#ifndef TG_RUNTIME_TORCH_STARTUP_H
#define TG_RUNTIME_TORCH_STARTUP_H

/* It does nothing unless this process is traced, and has a Python that has not started yet. */
void tg_torch_offer_hooks(void);

void tg_torch_note_hooks(void);

/* Tells the user, as the process ends, if it has used PyTorch without the hooks. */
void tg_torch_explain_missing_hooks(void);

#endif
