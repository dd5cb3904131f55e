/* A PyTorch whose RecordFunction differs from the one that we know, in the way that DIFFERENCE names:
 * "scopes" are numbered otherwise, "ids" are gone, or there is "none". */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct callback {
    void *start, *end;
    double sampling_probability;
    bool scopes[10], needs_inputs, needs_outputs, needs_ids;
};

struct function {
    void *virtual_functions, *start, *end;
    uint64_t id;
};

uint64_t
add_callback(struct callback given) __asm__("_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
void remove_callback(uint64_t handle) __asm__("_ZN2at14removeCallbackEm");
void construct(struct function *function,
               uint8_t scope) __asm__("_ZN2at14RecordFunctionC1ENS_11RecordScopeE");
void destruct(struct function *function) __asm__("_ZN2at14RecordFunctionD1Ev");
const char *name_of(const struct function *function) __asm__("_ZNK2at14RecordFunction4nameEv");
bool is_async(const struct function *function) __asm__("_ZNK2at14RecordFunction7isAsyncEv");
bool has_callback(void);

static struct callback callback;

static bool differs_in(const char *what)
{
    const char *difference = getenv("DIFFERENCE");
    return difference && strcmp(difference, what) == 0;
}

uint64_t add_callback(struct callback given)
{
    callback = given;
    return 1;
}

void remove_callback(uint64_t handle)
{
    if (handle == 1)
        callback = (struct callback){0};
}

bool has_callback(void)
{
    return callback.start != NULL;
}

void construct(struct function *function, uint8_t scope)
{
    static uint64_t last_id;
    *function = (struct function){0};
    if (callback.scopes[differs_in("scopes") ? 7 - scope : scope])
        *function = (struct function){NULL, callback.start, callback.end, differs_in("ids") ? 0 : ++last_id};
}

void destruct(struct function *function)
{
    (void)function;
}

const char *name_of(const struct function *function)
{
    (void)function;
    return "";
}

bool is_async(const struct function *function)
{
    (void)function;
    return false;
}
