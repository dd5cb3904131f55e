#include "runtime/nccl/unreported.h"

#include <string.h>

#include "core/log.h"
#include "runtime/cupti/cupti.h"
#include "runtime/record.h"

/* NCCL launches an exchange, which is an all-to-all, a gather or a scatter, as messages. */
struct calls {
    int64_t collectives, exchanges;
};

struct account {
    uint64_t id;
    struct calls wanted, others; /* The others are kept so that their launches pay for no wanted call. */
    bool launches_later;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TG_ARRAY(struct account) accounts;

/* Takes the lock. The members of one communicator in this process all use the first one's account. */
static struct account *enter(uint64_t id)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < accounts.count; i++)
        if (accounts.items[i].id == id)
            return &accounts.items[i];
    return NULL;
}

/* CUPTI sees such collectives itself. */
static bool is_wanted(void)
{
    return tg_gpu_window_step() && tg_session->settings.sources & TG_SOURCE_NCCL_EVENTS &&
           !(tg_cupti_traces_kernels && tg_cupti_traces_kernels());
}

static int64_t sum_of(struct calls calls)
{
    return calls.collectives + calls.exchanges;
}

static void settle(struct account *account)
{
    static bool has_told;
    if (sum_of(account->wanted) == 0)
        return;
    tg_record_dropped(TG_DROP_CUPTI, sum_of(account->wanted));
    account->wanted = (struct calls){0};
    if (!has_told && tg_session->launch.rank == 0)
        tg_log(
            "some nccl-events are missing, since NCCL reported no kernel for a collective; it reports none "
            "for symmetric memory or the copy engine");
    has_told = true;
}

void tg_nccl_account_open(uint64_t id)
{
    pthread_mutex_lock(&lock);
    if (TG_TRY_RESERVE(accounts, accounts.count + 1))
        accounts.items[accounts.count++] = (struct account){id};
    pthread_mutex_unlock(&lock);
}

void tg_nccl_account_close(uint64_t id)
{
    struct account *account = enter(id);
    if (account) {
        settle(account);
        memmove(account, account + 1,
                (size_t)(accounts.items + --accounts.count - account) * sizeof *account);
    }
    pthread_mutex_unlock(&lock);
}

void tg_nccl_account_call(uint64_t id, enum tg_operation_kind kind)
{
    struct account *account = enter(id);
    if (account && tg_operation_class(kind) == TG_CLASS_COLLECTIVE) {
        struct calls *calls = is_wanted() ? &account->wanted : &account->others;
        if (kind == TG_ALL_TO_ALL || kind == TG_GATHER || kind == TG_SCATTER)
            calls->exchanges++;
        else
            calls->collectives++;
    }
    pthread_mutex_unlock(&lock);
}

void tg_nccl_account_launch(uint64_t id, bool is_message, bool in_call)
{
    struct account *account = enter(id);
    if (account) {
        account->launches_later |= !in_call;
        struct calls *own = is_wanted() ? &account->wanted : &account->others,
                     *earlier = own == &account->wanted ? &account->others : &account->wanted;
        /* A window may have begun or ended since the call. */
        struct calls *paid = (is_message ? own->exchanges : own->collectives) > 0 ? own : earlier;
        if (is_message)
            paid->exchanges = 0;
        else if (paid->collectives > 0)
            paid->collectives--;
    }
    pthread_mutex_unlock(&lock);
}

void tg_nccl_accounts_settle(bool for_good)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < accounts.count; i++)
        if (for_good || !accounts.items[i].launches_later)
            settle(&accounts.items[i]);
    pthread_mutex_unlock(&lock);
}

bool tg_nccl_accounts_are_open(void)
{
    bool are_open = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < accounts.count; i++)
        are_open |= sum_of(accounts.items[i].wanted) > 0;
    pthread_mutex_unlock(&lock);
    return are_open;
}
