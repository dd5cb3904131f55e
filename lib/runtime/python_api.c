#include "runtime/python_api.h"

#include <stdatomic.h>

#include "core/array.h"
#include "runtime/objects.h"

struct tg_python_api tg_python_api;

static int find_python(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
#define ROW(result, name, parameters) {#name, (void **)&tg_python_api.name},
    static const struct tg_wanted_function functions[] = {TG_PYTHON_FUNCTIONS(ROW)};
    return tg_object_find_all(info, functions, TG_COUNT(functions));
}

bool tg_python_api_find(void)
{
    /* A second search would clear the pointers for a moment, while another thread may be using them. */
    static atomic_bool is_found;
    if (!is_found)
        is_found = dl_iterate_phdr(find_python, NULL);
    return is_found;
}
