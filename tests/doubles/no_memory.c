/* A library to preload. It counts the allocations of libtracegather, and fails those from number
 * NO_MEMORY_FROM to number NO_MEMORY_TO. The first failure creates the file NO_MEMORY_SIGN. */
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): dlsym itself allocates */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *items, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static uintptr_t code_from, code_to;
static long first, last;

static int find_code(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; strstr(object->dlpi_name, "libtracegather") && i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_LOAD && object->dlpi_phdr[i].p_flags & PF_X) {
            code_from = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
            code_to = code_from + object->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void start(void)
{
    const char *from = getenv("NO_MEMORY_FROM"), *to = getenv("NO_MEMORY_TO");
    first = from ? strtol(from, NULL, 10) : 0;
    last = to ? strtol(to, NULL, 10) : 0;
    dl_iterate_phdr(find_code, NULL);
}

static bool fails(const void *caller)
{
    static _Atomic long count;
    long number = (uintptr_t)caller >= code_from && (uintptr_t)caller < code_to ? ++count : -1;
    const char *sign = number == first ? getenv("NO_MEMORY_SIGN") : NULL;
    if (sign)
        close(creat(sign, 0600));
    if (number < first || number > last)
        return false;
    errno = ENOMEM;
    return true;
}

/* The recorder maps its memory, since it may run in a signal handler. */
void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    if (flags & MAP_PRIVATE && fails(__builtin_return_address(0)))
        return MAP_FAILED;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}

void *malloc(size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *reallocarray(void *items, size_t count, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_realloc(items, count * size);
}
