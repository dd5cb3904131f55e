/* The list of buffering sources. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/control/sources.h"
#include "support.h"

/* Each call appends its source's letter and what it was asked: '+' to start, or the digit of `afterwards`. */
static char calls[64];

static void append(char source, int request)
{
    size_t length = strlen(calls);
    calls[length] = source;
    calls[length + 1] = (char)request;
}

static void start_a(void)
{
    append('a', '+');
}

static void deliver_a(enum tg_afterwards afterwards)
{
    append('a', '0' + (int)afterwards);
}

static void start_b(void)
{
    append('b', '+');
}

static void deliver_b(enum tg_afterwards afterwards)
{
    append('b', '0' + (int)afterwards);
}

static const struct tg_collector a = {start_a, deliver_a}, b = {start_b, deliver_b};

static int reset(void **state)
{
    (void)state;
    tg_sources_after_fork();
    memset(calls, 0, sizeof calls);
    return 0;
}

static void two_sources_each_get_every_call_once(void **state)
{
    (void)state;
    tg_sources_start();
    assert_true(tg_sources_register(&a));
    assert_true(tg_sources_register(&b));
    assert_true(tg_sources_register(&a));
    assert_string_equal(calls, "");
    tg_sources_start();
    tg_sources_deliver(TG_GO_ON);
    tg_sources_deliver(TG_FINISH);
    assert_string_equal(calls, "a+b+a0b0a2b2");
}

static void a_child_forgets_its_parents_sources(void **state)
{
    (void)state;
    assert_true(tg_sources_register(&a));
    pid_t child = fork();
    if (child == 0) {
        tg_sources_after_fork();
        tg_sources_register(&b);
        tg_sources_deliver(TG_PAUSE);
        _exit(strcmp(calls, "b1") != 0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    tg_sources_deliver(TG_PAUSE);
    assert_string_equal(calls, "a1");
}

static pthread_barrier_t together;
static _Atomic int accepted;

static void *register_with_others(void *collector)
{
    pthread_barrier_wait(&together);
    accepted += tg_sources_register(collector);
    return NULL;
}

static void racing_threads_fill_the_list_and_one_more_is_refused(void **state)
{
    (void)state;
    enum {
        THREADS = TG_MAX_COLLECTORS + 1
    };
    static struct tg_collector collectors[THREADS];
    pthread_t threads[THREADS];
    pthread_barrier_init(&together, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        collectors[i] = a;
        assert_int_equal(pthread_create(&threads[i], NULL, register_with_others, &collectors[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&together);
    assert_int_equal(accepted, TG_MAX_COLLECTORS);
    tg_sources_start();
    assert_int_equal(strlen(calls), 2 * TG_MAX_COLLECTORS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(two_sources_each_get_every_call_once, reset),
        cmocka_unit_test_setup(a_child_forgets_its_parents_sources, reset),
        cmocka_unit_test_setup(racing_threads_fill_the_list_and_one_more_is_refused, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
