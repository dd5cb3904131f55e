#include "runtime/torch/record_function.h"

#include <stdalign.h>
#include <string.h>

#include "core/array.h"
#include "runtime/objects.h"

enum {
    OPERATOR_SCOPE = 0,
    USER_SCOPE = 7,
    SCOPE_COUNT = 10,
};

/* at::RecordFunction. This is several times its size. */
struct function {
    alignas(16) uint64_t words[256];
};

/* at::RecordFunctionCallback. `start` returns a std::unique_ptr, which on x86-64 it must store at the address
 * in its first argument. Other processors pass that address where C cannot reach it. */
struct callback {
    void *(*start)(struct tg_torch_context **result, const struct function *);
    void (*end)(const struct function *, struct tg_torch_context *);
    double sampling_probability;
    bool scopes[SCOPE_COUNT];
    bool needs_inputs, needs_outputs, needs_ids;
};

#ifdef __x86_64__
#define KNOWS_PROCESSOR true
#else
#define KNOWS_PROCESSOR false
#endif

static struct {
    uint64_t (*add_callback)(struct callback);
    void (*remove_callback)(uint64_t);
    void (*construct)(struct function *, uint8_t scope);
    void (*destruct)(struct function *);
    const char *(*name)(const struct function *);
    bool (*is_async)(const struct function *);
} torch;

static struct tg_torch_observer observer;
static size_t id_word; /* The id is this word of a RecordFunction. It is 0 without an observer. */

static int find_pytorch(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    static const struct tg_wanted_function functions[] = {
        {"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", (void **)&torch.add_callback},
        {"_ZN2at14removeCallbackEm", (void **)&torch.remove_callback},
        {"_ZN2at14RecordFunctionC1ENS_11RecordScopeE", (void **)&torch.construct},
        {"_ZN2at14RecordFunctionD1Ev", (void **)&torch.destruct},
        {"_ZNK2at14RecordFunction4nameEv", (void **)&torch.name},
        {"_ZNK2at14RecordFunction7isAsyncEv", (void **)&torch.is_async},
    };
    return tg_object_find_all(info, functions, TG_COUNT(functions));
}

static void do_nothing(void *context)
{
    (void)context;
}

static void *on_start(struct tg_torch_context **result, const struct function *function)
{
    /* at::ObserverContext has a destructor, and one that also frees the object. */
    static void (*const virtual_functions[])(void *) = {do_nothing, free};
    *result =
        id_word ? observer.begin((struct tg_torch_range){function, torch.name(function),
                                                         function->words[id_word], torch.is_async(function)})
                : NULL;
    if (*result)
        (*result)->virtual_functions = virtual_functions;
    return result;
}

static void on_end(const struct function *function, struct tg_torch_context *context)
{
    if (id_word)
        observer.end(function, context);
}

/* Returns the bytes of a RecordFunction that has been made and has never begun. */
static void make_function(struct function *copy, uint8_t scope)
{
    struct function function = {0};
    torch.construct(&function, scope);
    *copy = function;
    torch.destruct(&function);
}

static bool calls_us(const struct function *function)
{
    const uint64_t ours[] = {(uintptr_t)on_start, (uintptr_t)on_end};
    return memmem(function->words, sizeof function->words, ours, sizeof ours) != NULL;
}

/* Only inline code reads the id, and its place differs between builds. It is the one word that rises by a
 * little from each RecordFunction to the next. Returns 0 if the callback has not been understood as we meant.
 */
static size_t try_out(void)
{
    enum {
        LITTLE = 1000 /* Other threads may take ids meanwhile. */
    };
    static struct function of_operator, made[3];
    make_function(&of_operator, OPERATOR_SCOPE);
    for (size_t i = 0; i < TG_COUNT(made); i++)
        make_function(&made[i], USER_SCOPE);
    size_t found = 0, count = 0;
    for (size_t word = 0; word < TG_COUNT(made->words); word++) {
        uint64_t first = made[0].words[word], second = made[1].words[word], third = made[2].words[word];
        if (first < second && second < third && third - first < LITTLE) {
            found = word;
            count++;
        }
    }
    return count == 1 && calls_us(made) && !calls_us(&of_operator) ? found : 0;
}

bool tg_torch_observe(struct tg_torch_observer given)
{
    if (!KNOWS_PROCESSOR || !dl_iterate_phdr(find_pytorch, NULL))
        return false;
    observer = given;
    uint64_t handle = torch.add_callback(
        (struct callback){on_start, on_end, 1.0, .scopes[USER_SCOPE] = true, .needs_ids = true});
    id_word = try_out();
    if (!id_word)
        torch.remove_callback(handle);
    return id_word != 0;
}

uint64_t tg_torch_next_id(void)
{
    if (!id_word)
        return 0;
    struct function function;
    function.words[id_word] = 0;
    torch.construct(&function, USER_SCOPE);
    uint64_t id = function.words[id_word];
    torch.destruct(&function);
    return id;
}
