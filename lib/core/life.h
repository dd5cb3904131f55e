/* Whether another process lives, by its id or by a lock that it holds. */
#ifndef TG_CORE_LIFE_H
#define TG_CORE_LIFE_H

#include <stdbool.h>
#include <stdint.h>

/* Names a process in a file that other hosts may read. */
struct tg_process {
    uint64_t system; /* the boot and the namespace in which the id holds */
    int64_t id;
};

enum tg_life {
    TG_DEAD,
    TG_ALIVE,
    TG_ELSEWHERE,
};

struct tg_process tg_process_of(int id);
enum tg_life tg_process_life(struct tg_process process);
/* True for a zombie too. Keeps errno. */
bool tg_process_exists(int id);

bool tg_is_zombie(int process);

/* Creates a private file and locks it for as long as it is open or mapped: a sign of life. Where the file
 * system has no locks, that lasts as long as the process does. */
int tg_create_locked(const char *path);
bool tg_is_locked(const char *path);

/* The same lock, without waiting, on an open file. After EWOULDBLOCK, ask again until it is granted. */
bool tg_hold_lock(const char *path, int file);

/* To a child that has inherited the file. */
bool tg_pass_lock(const char *path, int file, int process);

#endif
