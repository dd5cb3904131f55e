/* The readers of counters, on files of our own that a private mount namespace puts in place of the system's.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "agent/sampling/counters/cgroup.h"
#include "agent/sampling/counters/cores.h"
#include "agent/sampling/counters/infiniband.h"
#include "agent/sampling/counters/usage.h"
#include "core/clock.h"
#include "support.h"

#define PORT TG_INFINIBAND_FOLDER "/mlx5_0/ports/1/"

static bool has_own_mounts;
static struct tg_batch batch;

static void put(const char *path, const char *text)
{
    assert_true(tg_make_folders(tg_path_folder(path).text));
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void need_own_mounts(void)
{
    if (!has_own_mounts)
        skip();
}

/* From here on, `put` on this path writes to a file of ours. */
static void cover(const char *path, const char *text)
{
    need_own_mounts();
    struct tg_path own = temporary_path();
    put(own.text, text);
    assert_int_equal(mount(own.text, path, NULL, MS_BIND, NULL), 0);
}

static struct tg_rows_out second(int number)
{
    return (struct tg_rows_out){&batch, number * TG_SECOND, (number + 1) * TG_SECOND};
}

/* Compares the batch with a line for each reading, and empties it. */
static void expect(const char *expected)
{
    char text[1024] = "";
    for (size_t i = 0, used = 0; i < batch.readings.count; i++) {
        const struct tg_reading *row = &batch.readings.items[i];
        used += (size_t)snprintf(text + used, sizeof text - used, "%d+%d %s %" PRId64 " %s\n",
                                 (int)(row->start / TG_SECOND), (int)(row->duration / TG_SECOND),
                                 tg_batch_string(&batch, row->name), row->value,
                                 tg_batch_string(&batch, row->detail));
    }
    tg_batch_free(&batch);
    batch = (struct tg_batch){0};
    assert_string_equal(text, expected);
}

static void a_gauge_has_a_row_for_each_value(void **state)
{
    (void)state;
    static const int values[] = {4, 4, 4, 9, 4};
    for (int i = 0; i < 5; i++) {
        tg_add_count(second(i), TG_ALL_THREADS, values[i]);
        tg_add_count(second(i), TG_MAJOR_FAULTS, i == 1 || i == 2 ? 7 : 0);
    }
    expect("0+3 threads 4 \n1+1 major_faults 7 \n2+1 major_faults 7 \n3+1 threads 9 \n4+1 threads 4 \n");
}

struct hierarchy {
    const char *membership, *mount;
    const char *files[3][2]; /* Each has a path below the mount, and a text. */
    const char *before, *after;
};

/* Each limit allows 60 ms in 100. */
static void expect_throttling(struct hierarchy hierarchy, const char *expected)
{
    struct tg_path root = temporary_path(), stat = tg_path_format("%s/job/cpu.stat", root.text);
    cover("/proc/self/cgroup", hierarchy.membership);
    cover("/proc/self/mountinfo",
          tg_path_format("1 0 0:1 / /x rw - cgroup cgroup rw,cpuset\n2 0 0:2 /pod %s rw shared:1 - %s\n",
                         root.text, hierarchy.mount)
              .text);
    for (size_t i = 0; i < 3 && hierarchy.files[i][0]; i++)
        put(tg_path_format("%s/%s", root.text, hierarchy.files[i][0]).text, hierarchy.files[i][1]);
    put(stat.text, hierarchy.before);
    struct tg_cgroup cgroup = {0};
    tg_read_cgroup(&cgroup, getpid(), false, second(1));
    put(stat.text, hierarchy.after);
    tg_read_cgroup(&cgroup, getpid(), false, second(2));
    tg_read_cgroup(&cgroup, getpid(), false, second(3));
    tg_cgroup_close(&cgroup);
    umount("/proc/self/cgroup");
    umount("/proc/self/mountinfo");
    tg_remove_folder(tg_path_format("%s/job/rank", root.text).text);
    tg_remove_folder(tg_path_format("%s/job", root.text).text);
    rmdir(root.text);
    expect(expected);
}

static void a_limit_on_an_ancestor_in_version_1(void **state)
{
    (void)state;
    expect_throttling((struct hierarchy){"3:cpuset:/\n2:cpu,cpuacct:/pod/job/rank\n0::/other\n",
                                         "cgroup cgroup rw,cpu,cpuacct",
                                         {{"job/rank/cpu.cfs_quota_us", "-1\n"},
                                          {"job/cpu.cfs_quota_us", "60000\n"},
                                          {"job/cpu.cfs_period_us", "100000\n"}},
                                         "nr_periods 9\nnr_throttled 5\nthrottled_time 1000\n",
                                         "nr_periods 19\nnr_throttled 15\nthrottled_time 400001000\n"},
                      "2+1 throttled 400000000 \n");
}

/* Four cores use up the quota in 15 ms, and each is stopped for 85. */
static void a_limit_that_several_cores_share_in_version_2(void **state)
{
    (void)state;
    expect_throttling(
        (struct hierarchy){"0::/pod/job/rank\n",
                           "cgroup2 cgroup2 rw",
                           {{"job/rank/cpu.max", "max 100000\n"}, {"job/cpu.max", "60000 100000\n"}},
                           "usage_usec 1\nnr_throttled 0\nthrottled_usec 0\n",
                           "usage_usec 2\nnr_throttled 10\nthrottled_usec 3400000\n"},
        "2+1 throttled 850000000 \n");
}

static void steal_counts_only_on_the_ranks_cores(void **state)
{
    (void)state;
    cover("/proc/stat", "cpu  0 0 0 0 0 0 0 6 0 0\ncpu0 1 1 1 1 1 1 1 1 0 0\ncpu1 0 0 0 0 0 0 0 2 0 0\n"
                        "cpu2 0 0 0 0 0 0 0 3 0 0\nintr 5\n");
    struct tg_cores cores = {.list = "0,2"};
    CPU_SET(0, &cores.allowed);
    CPU_SET(2, &cores.allowed);
    tg_read_cores(&cores, &(struct tg_rank_activity){0}, second(1));
    put("/proc/stat", "cpu  0 0 0 0 0 0 0 6 0 0\ncpu0 9 9 9 9 9 9 9 11 0 0\ncpu1 0 0 0 0 0 0 0 92 0 0\n"
                      "cpu2 0 0 0 0 0 0 0 33 0 0\nintr 5\n");
    cores.steal_pace.due_at = 0;
    tg_read_cores(&cores, &(struct tg_rank_activity){0}, second(2));
    tg_cores_close(&cores);
    umount("/proc/stat");
    expect("1+2 cores 2 0,2\n2+1 steal 200000000 \n");
}

static void usage_is_what_has_grown(void **state)
{
    (void)state;
    cover("/proc/self/stat", "1 (a) R (b) S 1 1 1 0 -1 0 100 5 10 5 7 20 0 0\n");
    cover("/proc/self/io", "rchar: 1\nwchar: 2\nread_bytes: 3\nwrite_bytes: 4\ncancelled_write_bytes: 5\n");
    struct tg_usage usage = {0};
    pid_t self = getpid();
    tg_read_usage(&usage, &self, 1, (struct tg_rows_out){0});
    put("/proc/self/stat", "1 (a) R (b) S 1 1 1 0 -1 0 130 9 12 9 99 25 0 0\n");
    put("/proc/self/io",
        "rchar: 101\nwchar: 22\nread_bytes: 4099\nwrite_bytes: 4\ncancelled_write_bytes: 50\n");
    tg_read_usage(&usage, NULL, 0, second(1));
    tg_usage_close(&usage);
    umount("/proc/self/stat");
    umount("/proc/self/io");
    expect("1+1 system_time 50000000 \n1+1 minor_faults 30 \n1+1 major_faults 2 \n1+1 io_bytes 120 \n"
           "1+1 disk_bytes 4096 \n");
}

static void infiniband_ignores_text_resets_and_idle_ports(void **state)
{
    (void)state;
    need_own_mounts();
    assert_int_equal(mount("none", "/sys/class", "tmpfs", 0, NULL), 0);
    put(PORT "state", "4: ACTIVE\n");
    put(PORT "counters/port_xmit_wait", "1000\n");
    put(PORT "counters/symbol_error", "2\n");
    put(PORT "counters/link_downed", "9\n");
    put(PORT "counters/port_rcv_errors", "N/A (no PMA)\n");
    put(PORT "../2/state", "1: DOWN\n");
    put(PORT "../2/counters/symbol_error", "0\n");
    struct tg_infiniband infiniband = {0};
    tg_infiniband_open(&infiniband);
    tg_read_infiniband(&infiniband, second(1));
    put(PORT "counters/port_xmit_wait", "6000\n");
    put(PORT "counters/symbol_error", "5\n");
    put(PORT "counters/link_downed", "0\n");
    put(PORT "counters/port_rcv_errors", "70\n");
    put(PORT "../2/counters/symbol_error", "8\n");
    tg_read_infiniband(&infiniband, second(2));
    tg_infiniband_close(&infiniband);
    umount("/sys/class");
    expect("2+1 infiniband_waits 5000 \n2+1 infiniband_errors 3 mlx5_0/1 symbol_error\n");
}

int main(void)
{
    has_own_mounts = unshare(CLONE_NEWNS) == 0 && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gauge_has_a_row_for_each_value),
        cmocka_unit_test(a_limit_on_an_ancestor_in_version_1),
        cmocka_unit_test(a_limit_that_several_cores_share_in_version_2),
        cmocka_unit_test(steal_counts_only_on_the_ranks_cores),
        cmocka_unit_test(usage_is_what_has_grown),
        cmocka_unit_test(infiniband_ignores_text_resets_and_idle_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
