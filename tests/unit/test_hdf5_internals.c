/* Each test fails if a version of HDF5 changes one of the things that store/hdf5_internals.h relies on. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/log.h"
#include "store/hdf5_internals.h"
#include "support.h"

static hid_t access_list(void)
{
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    return access;
}

/* The child ends without closing the file, which stays marked as open. */
static struct tg_path file_of_a_killed_writer(void)
{
    struct tg_path path = temporary_path();
    pid_t child = fork();
    if (child == 0) {
        hid_t file = H5Fcreate(path.text, H5F_ACC_TRUNC, H5P_DEFAULT, access_list());
        _exit(H5Fstart_swmr_write(file) < 0 || H5Fflush(file, H5F_SCOPE_LOCAL) < 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    return path;
}

static bool opens(const char *path, unsigned mode, hid_t access)
{
    hid_t file = H5Fopen(path, mode, access);
    return file >= 0 && H5Fclose(file) >= 0;
}

static void the_cause_of_a_failure_is_in_the_systems_words(void **state)
{
    (void)state;
    assert_false(opens(temporary_path().text, H5F_ACC_RDONLY, H5P_DEFAULT));
    assert_string_equal(tg_hdf5_cause(), strerror(ENOENT));
}

static void the_superblock_tells_open_closed_and_cut_off_files_apart(void **state)
{
    (void)state;
    struct tg_superblock superblock = {0};
    assert_true(tg_hdf5_read_superblock(file_of_a_killed_writer().text, &superblock));
    assert_true(superblock.unclosed && superblock.can_grow);

    struct tg_path path = temporary_path();
    hid_t access = access_list();
    H5Fclose(H5Fcreate(path.text, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    H5Pclose(access);
    assert_true(tg_hdf5_read_superblock(path.text, &superblock));
    assert_false(superblock.unclosed);

    struct stat status;
    assert_int_equal(stat(path.text, &status), 0);
    assert_int_equal(truncate(path.text, status.st_size - 1), 0);
    tg_log_mute(true);
    assert_false(tg_hdf5_read_superblock(path.text, &superblock));
    tg_log_mute(false);
}

static void a_private_property_opens_a_file_that_is_marked_as_open(void **state)
{
    (void)state;
    struct tg_path path = file_of_a_killed_writer();
    hid_t access = access_list();
    assert_false(opens(path.text, H5F_ACC_RDONLY, access));
    assert_true(tg_hdf5_ignore_open_mark(access));
    assert_true(opens(path.text, H5F_ACC_RDONLY, access));
    H5Pclose(access);
}

static void a_private_property_opens_a_file_that_seems_too_short(void **state)
{
    (void)state;
    struct tg_path path = temporary_path();
    hid_t access = access_list(), file = H5Fcreate(path.text, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    struct stat status;
    assert_true(H5Fincrement_filesize(file, 4096) >= 0 && H5Fclose(file) >= 0);
    assert_int_equal(stat(path.text, &status), 0);
    assert_int_equal(truncate(path.text, status.st_size - 1), 0);
    assert_false(opens(path.text, H5F_ACC_RDONLY | H5F_ACC_SWMR_READ, access));
    assert_true(tg_hdf5_ignore_length(access));
    assert_true(opens(path.text, H5F_ACC_RDONLY | H5F_ACC_SWMR_READ, access));
    H5Pclose(access);
}

/* A kill can leave the file longer or shorter than its recorded end. New data must go beyond both. */
static void repair_moves_the_recorded_end_past_all_data(void **state)
{
    (void)state;
    for (off_t change = -1; change <= 1; change += 2) {
        struct tg_path path = file_of_a_killed_writer();
        const off_t length = 1 << 16;
        assert_int_equal(truncate(path.text, length), 0);
        hid_t access = access_list();
        assert_false(opens(path.text, H5F_ACC_RDWR, access));
        assert_true(tg_hdf5_repair(path.text, access));
        assert_int_equal(truncate(path.text, length + change), 0);
        assert_true(tg_hdf5_repair(path.text, access));

        haddr_t end = 0;
        hid_t file = H5Fopen(path.text, H5F_ACC_RDWR | H5F_ACC_SWMR_WRITE, access);
        assert_true(file >= 0 && H5Fget_eoa(file, &end) >= 0 && H5Fclose(file) >= 0);
        assert_int_equal(end, TG_MAX(length, length + change));
        H5Pclose(access);
    }
}

int main(void)
{
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    tg_hdf5_catch_errors();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cause_of_a_failure_is_in_the_systems_words),
        cmocka_unit_test(the_superblock_tells_open_closed_and_cut_off_files_apart),
        cmocka_unit_test(a_private_property_opens_a_file_that_is_marked_as_open),
        cmocka_unit_test(a_private_property_opens_a_file_that_seems_too_short),
        cmocka_unit_test(repair_moves_the_recorded_end_past_all_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
