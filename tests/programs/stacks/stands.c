/* Stands still at a known stack, which its argument chooses. A comment names each line that tests expect. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline, used)) static

volatile int sink, length = 3000;

__attribute__((always_inline)) static inline void nap(void)
{
    usleep(900000000); /* nap */
    sink++;
}

APART void sleeps(void)
{
    nap(); /* sleeps */
}

APART void locks(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_mutex_lock(&mutex); /* locks */
    sink++;
}

APART void syncs(void)
{
    for (int file = fileno(fopen("synced", "w")); write(file, "x", 1) == 1;)
        fsync(file); /* syncs */
}

/* Its array covers what earlier calls have left on the stack, among them a call of this same function. */
APART void grows(int size)
{
    volatile unsigned char array[size];
    array[0] = 0;
    if (size > 1)
        pause(); /* grows */
    sink = array[0];
}

APART void decoy(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth > 0)
        decoy(depth - 1);
    else
        grows(1);
    sink++;
}

APART void handles(int signal)
{
    pause(); /* handles */
    sink = signal;
}

APART void reads_clock(void)
{
    for (struct timespec now;;)
        clock_gettime(CLOCK_MONOTONIC, &now); /* reads_clock */
}

/* Calls each library's `enter` in turn. */
APART void loads(char **paths)
{
    for (; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_NOW);
        ((void (*)(void))dlsym(library, "enter"))(); /* loads */
        dlclose(library);
    }
}

APART void generates(void)
{
#ifdef __aarch64__
    static const unsigned char loop[] = {0, 0, 0, 0x14};
#else
    static const unsigned char loop[] = {0xeb, 0xfe};
#endif
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof loop);
    __builtin___clear_cache(code, code + sizeof loop);
    ((void (*)(void))code)();
}

APART void choose(char **words)
{
    decoy(20);
    signal(SIGUSR1, handles);
    if (strcmp(*words, "sleeps") == 0)
        sleeps(); /* choose sleeps */
    if (strcmp(*words, "locks") == 0)
        locks(); /* choose locks */
    if (strcmp(*words, "syncs") == 0)
        syncs(); /* choose syncs */
    if (strcmp(*words, "grows") == 0)
        grows(length); /* choose grows */
    if (strcmp(*words, "handles") == 0)
        raise(SIGUSR1); /* choose handles */
    if (strcmp(*words, "reads_clock") == 0)
        reads_clock(); /* choose reads_clock */
    if (strcmp(*words, "loads") == 0)
        loads(words + 1); /* choose loads */
    if (strcmp(*words, "generates") == 0)
        generates();
    sink++;
}

int main(int argc, char **argv)
{
    choose(argv + 1); /* main */
    return argc;
}
