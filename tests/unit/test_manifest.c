/* Merges that want one spool folder at the same moment. */
#include <errno.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/recovery/manifest.h"
#include "support.h"

enum {
    MERGES = 6,
    ROUNDS = 100,
};

static bool has_locks;

int flock(int file, int operation)
{
    if (has_locks)
        return (int)syscall(SYS_flock, file, operation);
    errno = ENOSYS;
    return -1;
}

static void await_success(pid_t child)
{
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void leave_manifest_of_dead_agent(const char *folder)
{
    assert_int_equal(mkdir(folder, 0700), 0);
    pid_t agent = fork();
    if (agent == 0)
        _exit(tg_manifest_open(folder) < 0);
    await_success(agent);
}

static _Noreturn void merge_when_gate_closes(const char *folder, const int gate[2], atomic_int *owners)
{
    close(gate[1]);
    if (read(gate[0], &(char){0}, 1) != 0)
        _exit(1);
    if (tg_manifest_take_over(folder) < 0)
        _exit(errno != ENOENT);
    ++*owners;
    tg_manifest_remove(folder);
    _exit(0);
}

static void race_for_folders(void)
{
    atomic_int *owners =
        mmap(NULL, sizeof *owners, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round < ROUNDS; round++) {
        struct tg_path folder = temporary_path();
        leave_manifest_of_dead_agent(folder.text);
        int gate[2];
        assert_int_equal(pipe(gate), 0);
        pid_t merges[MERGES];
        for (int i = 0; i < MERGES; i++)
            if ((merges[i] = fork()) == 0)
                merge_when_gate_closes(folder.text, gate, owners);
        close(gate[0]);
        close(gate[1]);
        for (int i = 0; i < MERGES; i++)
            await_success(merges[i]);
        assert_int_equal(atomic_exchange(owners, 0), 1);
        assert_int_equal(access(folder.text, F_OK), -1);
    }
    munmap(owners, sizeof *owners);
}

static void one_merge_gets_the_folder(void **state)
{
    (void)state;
    has_locks = true;
    race_for_folders();
}

static void one_merge_gets_the_folder_without_locks(void **state)
{
    (void)state;
    has_locks = false;
    race_for_folders();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_merge_gets_the_folder),
        cmocka_unit_test(one_merge_gets_the_folder_without_locks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
