/* A test must not freeze a real cgroup, so these lay out the kernel's files in a folder. */
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/watchdog/freeze.h"
#include "core/files.h"
#include "support.h"

static void put(const char *name, const char *text)
{
    assert_true(tg_make_folders(tg_path_folder(name).text));
    FILE *file = fopen(name, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void a_cgroup_of_either_version_can_be_frozen(void **unused)
{
    (void)unused;
    put("./proc/7/task/8/status", "Name:\tsolver\nState:\tS (sleeping)\n");
    put("./proc/7/task/8/cgroup", "5:freezer:/job/old\n4:cpu:/other\n0::/job/new\n");
    put("./sys/fs/cgroup/freezer/job/old/freezer.state", "THAWED\n");
    put("./sys/fs/cgroup/job/new/cgroup.events", "populated 1\nfrozen 0\n");
    assert_int_equal(tg_freeze_of(".", 7, 8), TG_NOT_FROZEN);
    put("./sys/fs/cgroup/job/new/cgroup.events", "populated 1\nfrozen 1\n");
    assert_int_equal(tg_freeze_of(".", 7, 8), TG_FROZEN_BY_CGROUP);
    put("./sys/fs/cgroup/job/new/cgroup.events", "populated 1\nfrozen 0\n");
    put("./sys/fs/cgroup/freezer/job/old/freezer.state", "FROZEN\n");
    assert_int_equal(tg_freeze_of(".", 7, 8), TG_FROZEN_BY_CGROUP);
    assert_int_equal(tg_freeze_of(".", 7, 9), TG_NOT_FROZEN);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

int main(void)
{
    char folder[] = "/tmp/tracegather-test-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_cgroup_of_either_version_can_be_frozen)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0 || failed;
}
