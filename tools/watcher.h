#ifndef TG_TOOLS_WATCHER_H
#define TG_TOOLS_WATCHER_H

/* Starts the thread that shows a long command's progress, from this first stage on, and that removes its
 * unfinished output when a signal ends it. */
void tg_watch_long_command(const char *stage);

#endif
