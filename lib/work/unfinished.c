#include "work/unfinished.h"

#include <pthread.h>
#include <unistd.h>

#include "core/array.h"
#include "core/files.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TG_ARRAY(const char *) paths;

void tg_unfinished_lock(void)
{
    pthread_mutex_lock(&lock);
}

void tg_unfinished_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void tg_unfinished_add(const char *path)
{
    TG_APPEND(paths, path);
}

void tg_unfinished_forget(const char *path)
{
    for (size_t i = 0; i < paths.count; i++)
        if (paths.items[i] == path)
            paths.items[i] = paths.items[--paths.count];
}

void tg_unfinished_remove(void)
{
    tg_unfinished_lock();
    for (size_t i = 0; i < paths.count; i++)
        if (unlink(paths.items[i]) != 0)
            tg_remove_folder(paths.items[i]);
}
