/* Records the phases of a training step, as ranges in the domain TG_TORCH_DOMAIN. */
#include <string.h>

#include "core/clock.h"
#include "runtime/control/windows.h"
#include "runtime/entry.h"
#include "runtime/ranges.h"
#include "runtime/record.h"
#include "runtime/thread.h"
#include "runtime/torch/source.h"
#include "runtime/torch/steps.h"
#include "runtime/torch/torch.h"

#define DOMAIN_ARG \
    { \
        TG_KEY_DOMAIN, TG_ARG_TEXT, .text = TG_TORCH_DOMAIN \
    }

/* The address of this variable names the phases' stack of ranges. */
static const char phase_domain;

static char mesh[256];

/* Bit N says whether the Nth phase from the innermost is on that stack. */
static TG_THREAD_LOCAL uint64_t pushed;

/* A range of the user's with a phase's name stands for that phase, whose time would otherwise count twice. */
static bool is_users(const char *phase)
{
    const struct tg_thread *thread = tg_this_thread();
    for (size_t i = 0; thread && i < TG_MIN(thread->stack.count, TG_LIVE_RANGES); i++)
        if (strncmp(thread->live->ranges[i], phase, TG_LIVE_NAME_SIZE) == 0)
            return true;
    return strcmp(phase, tg_session->settings.step_range) == 0;
}

static void push(const struct tg_label *label, bool keep)
{
    pushed <<= 1;
    if (!tg_torch_is_used() || !tg_enter_to_record())
        return;
    if (!is_users(label->name)) {
        tg_range_push(&phase_domain, label, keep);
        pushed |= 1;
    }
    tg_leave();
}

static bool pop(void)
{
    bool was_pushed = pushed & 1;
    pushed >>= 1;
    if (was_pushed && tg_enter()) {
        tg_range_pop(&phase_domain);
        tg_leave();
    }
    return was_pushed;
}

void tracegather_torch_step(void)
{
    if (!tg_torch_is_used() || !tg_enter_to_record())
        return;
    tg_torch_begin_step();
    tg_leave();
}

void tracegather_torch_enter(const char *phase, const char *module, int64_t tokens)
{
    struct tg_new_arg args[4] = {DOMAIN_ARG};
    struct tg_label label = {phase, args, 1};
    if (module)
        args[label.arg_count++] = (struct tg_new_arg){TG_KEY_MODULE, TG_ARG_TEXT, .text = module};
    if (tokens != TG_NONE)
        args[label.arg_count++] = (struct tg_new_arg){TG_KEY_TOKENS, TG_ARG_INTEGER, tokens};
    if (module && mesh[0])
        args[label.arg_count++] = (struct tg_new_arg){TG_KEY_MESH, TG_ARG_TEXT, .text = mesh};
    push(&label, true);
}

void tracegather_torch_leave(void)
{
    pop();
}

int64_t tracegather_torch_enter_load(void)
{
    push(&(struct tg_label){.name = TG_LOAD_PHASE_NAME}, false);
    return tg_now();
}

void tracegather_torch_leave_load(int64_t began, int64_t workers, bool had_batch)
{
    struct tg_new_arg args[] = {DOMAIN_ARG, {TG_KEY_WORKERS, TG_ARG_INTEGER, workers}};
    struct tg_new_event event = {.kind = TG_RANGE,
                                 .label = {TG_LOAD_PHASE_NAME, args, TG_COUNT(args)},
                                 .start = began,
                                 .end = tg_now()};
    if (!pop() || !had_batch || !tg_enter_to_record())
        return;
    tg_stamp_catch_up();
    tg_record_event(tg_windows_window_step_at(tg_session, began), &event);
    tg_leave();
}

void tracegather_torch_show_worker(void)
{
    if (!tg_records(TG_SOURCE_TORCH) || !tg_enter())
        return;
    tg_this_thread();
    tg_leave();
}

void tracegather_torch_set_mesh(const char *text)
{
    if (strlen(text) < sizeof mesh)
        tg_copy_text(mesh, sizeof mesh, text);
}

void tracegather_torch_route(int64_t tokens)
{
    struct tg_new_arg args[] = {DOMAIN_ARG,
                                {TG_KEY_MODULE, TG_ARG_TEXT, .text = "all_to_all"},
                                {TG_KEY_TOKENS, TG_ARG_INTEGER, tokens}};
    if (!tg_torch_is_used() || !tg_enter_to_record())
        return;
    tg_record_instant(TG_MARK, &(struct tg_label){TG_KEY_TOKENS, args, TG_COUNT(args)});
    tg_leave();
}
