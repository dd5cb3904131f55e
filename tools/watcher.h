/* Watches over a long command from a thread: it draws the progress, and cleans up after Ctrl-C. */
#ifndef TG_TOOLS_WATCHER_H
#define TG_TOOLS_WATCHER_H

/* Starts the thread, with the name of the command's first stage. If a signal ends the command, the thread
 * removes its unfinished output. */
void tg_watch_long_command(const char *stage);

#endif
