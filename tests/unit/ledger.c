#include "src/sched/ledger.h"
#include "tests/unit/unit.h"

#define US UINT64_C(1000)
#define MS UINT64_C(1000000)
#define TICK (4 * MS)

/* A ledger, and the account that its changes give. */
struct account {
    struct lp_ledger ledger;
    enum lp_cpu cpu;
    uint64_t since, ns[LP_CPU_UNKNOWN];
    uint64_t left_at; /* when it last left the CPU */
};

static void on_change(struct lp_ledger *ledger, uint64_t time, enum lp_cpu cpu) {
    struct account *account = (struct account *)ledger;
    EXPECT(time >= account->since, "a change goes back in time");
    account->ns[account->cpu] += time - account->since;
    if (cpu != LP_CPU_RUNNING) account->left_at = time;
    account->since = time;
    account->cpu = cpu;
}

static struct account open_account(void) {
    struct account account = {.ledger = {.change = on_change, .staleness = TICK}};
    lp_ledger_start(&account.ledger, 0, 0);
    return account;
}

static void expect_account(struct account *account, uint64_t end, uint64_t preempted,
                           uint64_t asleep) {
    on_change(&account->ledger, end, LP_CPU_RUNNING);
    ck_assert_uint_eq(account->ns[LP_CPU_PREEMPTED], preempted);
    ck_assert_uint_eq(account->ns[LP_CPU_ASLEEP], asleep);
    free(account->ledger.calls.items);
}

TEST(lag_in_the_cpu_time_is_not_preemption) {
    struct account account = open_account();
    for (uint64_t time = MS; time <= 100 * MS; time += MS)
        lp_ledger_reading(&account.ledger, (struct lp_reading){time, time / TICK * TICK});
    expect_account(&account, 100 * MS, 0, 0);
}

TEST(a_reading_that_was_held_up_is_not_preemption) {
    struct account account = open_account();
    lp_ledger_reading(&account.ledger, (struct lp_reading){3 * TICK, TICK, .took = 2 * TICK});
    expect_account(&account, 3 * TICK, 0, 0);
}

/* No rise in the delay shows the 3 ms that it lost. */
TEST(a_fresh_figure_shows_a_loss_of_less_than_a_tick) {
    struct account account = open_account();
    for (uint64_t time = MS; time <= 2 * TICK; time += MS)
        lp_ledger_reading(&account.ledger,
                          (struct lp_reading){time, time < TICK ? 0 : time / TICK * TICK - 3 * MS});
    ck_assert_uint_ge(account.ns[LP_CPU_PREEMPTED], 2 * MS);
    ck_assert_uint_le(account.ns[LP_CPU_PREEMPTED], 3 * MS);
    ck_assert_uint_lt(account.left_at, TICK);
}

TEST(blocked_call_sleeps_for_what_its_cpu_time_lacks) {
    struct account account = open_account();
    lp_ledger_call(&account.ledger, (struct lp_slow_call){10 * MS, 50 * MS});
    lp_ledger_usage(&account.ledger, 50 * MS, (struct lp_usage){13 * MS, 1, 0});
    expect_account(&account, 60 * MS, 0, 37 * MS);
    ck_assert_uint_eq(account.left_at, 13 * MS);
}

TEST(a_preempted_write_is_not_the_call_that_slept) {
    struct account account = open_account();
    lp_ledger_call(&account.ledger, (struct lp_slow_call){MS, 31 * MS, .kind = LP_KIND_IO});
    lp_ledger_call(&account.ledger, (struct lp_slow_call){32 * MS, 32 * MS + 50 * US});
    lp_ledger_judge(&account.ledger,
                    (struct lp_reading){33 * MS, 2 * MS, 30 * MS, 2, .sleeps = 1, .preemptions = 1},
                    0);
    expect_account(&account, 33 * MS, 30 * MS, 50 * US);
}

TEST(a_preempted_read_leaves_a_sleep_to_the_call_that_has_yet_to_return) {
    struct account account = open_account();
    struct lp_ledger *ledger = &account.ledger;
    for (uint64_t time = 0; time < MS; time += 10 * US)
        lp_ledger_call(ledger, (struct lp_slow_call){time, time + 5 * US, 0, LP_KIND_IO, 1});
    lp_ledger_judge(ledger, (struct lp_reading){MS, MS}, 0);
    lp_ledger_call(ledger, (struct lp_slow_call){2 * MS, 10 * MS + 30 * US, 0, LP_KIND_IO, 1});
    /* The next call has slept, and has been woken, but has no CPU yet. */
    struct lp_reading reading = {12 * MS, 3 * MS, 8 * MS, 1, .sleeps = 1, .preemptions = 1};
    lp_ledger_judge(ledger, reading, 11 * MS);
    ck_assert_uint_eq(account.ns[LP_CPU_ASLEEP], 0);
    lp_ledger_call(ledger, (struct lp_slow_call){11 * MS, 14 * MS, 0, LP_KIND_IO, 2});
    reading = (struct lp_reading){15 * MS, 4 * MS, 10 * MS, 2, .sleeps = 1, .preemptions = 1};
    lp_ledger_judge(ledger, reading, 0);
    ck_assert_uint_eq(account.ns[LP_CPU_ASLEEP], 3 * MS);
    ck_assert_uint_eq(account.left_at, 11 * MS);
    free(ledger->calls.items);
}

/* It has come to its CPU twice and left it once, so the sleep that it shows is not yet counted. */
TEST(a_thread_that_is_falling_asleep_leaves_the_last_sleep_to_its_call) {
    struct account account = open_account();
    lp_ledger_call(&account.ledger, (struct lp_slow_call){MS, 2 * MS, .kind = LP_KIND_SLEEP});
    lp_ledger_judge(&account.ledger, (struct lp_reading){2 * MS, MS, 0, 2, true, .sleeps = 1},
                    2 * MS);
    expect_account(&account, 2 * MS, 0, MS);
}

TEST(a_site_that_never_sleeps_is_not_taken_for_one_that_does) {
    struct account account = open_account();
    for (uint64_t time = 0; time <= 100 * MS; time += MS) {
        bool naps = time == 100 * MS; /* for 40 us, after a read that is slower than that */
        lp_ledger_call(&account.ledger,
                       (struct lp_slow_call){time + US, time + 90 * US, 0, LP_KIND_IO, 1});
        if (naps)
            lp_ledger_call(&account.ledger, (struct lp_slow_call){time + 100 * US, time + 140 * US,
                                                                  0, LP_KIND_IO, 2});
        lp_ledger_judge(
            &account.ledger,
            (struct lp_reading){time + MS, time + MS - naps * (40 * US), 0, naps, .sleeps = naps},
            0);
    }
    expect_account(&account, 101 * MS, 0, 40 * US);
    ck_assert_uint_eq(account.left_at, 100 * MS + 100 * US);
}

static struct lp_slow_call send_call(uint64_t begin, uint64_t end) {
    return (struct lp_slow_call){begin, end, .kind = LP_KIND_IO, .sends = true};
}

/* The read that follows has slept, and has been woken but has no CPU yet. */
TEST(a_preempted_write_does_not_take_the_sleep_of_a_later_call) {
    struct account account = open_account();
    lp_ledger_call(&account.ledger, send_call(MS, 11 * MS));
    lp_ledger_judge(&account.ledger,
                    (struct lp_reading){12 * MS, MS, 10 * MS, 1, .sleeps = 1, .preemptions = 1},
                    11 * MS);
    expect_account(&account, 12 * MS, 10 * MS, 0);
}

/* A reading has counted the preemption while the write was still going on. */
TEST(a_preemption_is_kept_for_the_call_that_it_interrupts) {
    struct account account = open_account();
    lp_ledger_call(&account.ledger, (struct lp_slow_call){MS - 10 * US, MS});
    lp_ledger_judge(&account.ledger, (struct lp_reading){2 * MS, MS, .preemptions = 1}, MS);
    lp_ledger_call(&account.ledger, send_call(MS, 11 * MS));
    lp_ledger_call(&account.ledger, (struct lp_slow_call){11 * MS, 12 * MS, .kind = LP_KIND_IO});
    lp_ledger_judge(&account.ledger,
                    (struct lp_reading){12 * MS, MS, 10 * MS, 2, .sleeps = 1, .preemptions = 1}, 0);
    expect_account(&account, 12 * MS, 10 * MS, MS);
}

TEST(a_write_keeps_its_preemption_from_a_longer_gap) {
    struct account account = open_account();
    lp_ledger_call(&account.ledger, send_call(8 * MS, 9 * MS));
    lp_ledger_judge(&account.ledger, (struct lp_reading){9 * MS, 8 * MS, MS, 1, .preemptions = 1},
                    0);
    lp_ledger_usage(&account.ledger, 10 * MS, (struct lp_usage){9 * MS, 0, 1});
    expect_account(&account, 10 * MS, MS, 0);
    ck_assert_uint_eq(account.left_at, 8 * MS);
}

/* It works for 1 ms after a sleep of 1 ms, and has waited 1 ms for a CPU. */
static struct account judge_after_more_work(uint64_t cpu_ns, uint64_t slices) {
    struct account account = open_account();
    lp_ledger_reading(&account.ledger, (struct lp_reading){0});
    lp_ledger_call(&account.ledger, (struct lp_slow_call){3 * MS, 4 * MS, .kind = LP_KIND_SLEEP});
    lp_ledger_judge(&account.ledger,
                    (struct lp_reading){5 * MS, cpu_ns, MS, slices, .sleeps = 1, .preemptions = 1},
                    0);
    return account;
}

TEST(work_after_a_sleep_hides_no_preemption_before_it) {
    struct account account = judge_after_more_work(3 * MS, 2);
    expect_account(&account, 5 * MS, MS, MS);
}

TEST(a_wait_to_wake_is_not_taken_for_a_preemption_that_goes_on) {
    struct account account = judge_after_more_work(3 * MS, 1);
    expect_account(&account, 5 * MS, 0, MS);
}

TEST(a_preemption_in_long_work_after_a_sleep_is_not_charged_before_it) {
    struct account account = open_account();
    lp_ledger_reading(&account.ledger, (struct lp_reading){0});
    lp_ledger_call(&account.ledger, (struct lp_slow_call){3 * MS, 4 * MS, .kind = LP_KIND_SLEEP});
    lp_ledger_judge(&account.ledger,
                    (struct lp_reading){14 * MS, 10 * MS, 3 * MS, 2, .sleeps = 1, .preemptions = 1},
                    0);
    expect_account(&account, 4 * MS, 0, MS);
}

TEST(a_write_that_blocks_sleeps_beside_a_preemption) {
    struct account account = open_account();
    lp_ledger_call(&account.ledger, send_call(10 * MS, 40 * MS));
    lp_ledger_judge(&account.ledger,
                    (struct lp_reading){40 * MS, 6 * MS, 4 * MS, 2, .sleeps = 1, .preemptions = 1},
                    0);
    expect_account(&account, 40 * MS, 4 * MS, 30 * MS);
}

TEST(slow_calls_without_a_switch_are_work) {
    struct account account = open_account();
    for (uint64_t time = 0; time < 20 * MS; time += MS) {
        lp_ledger_call(&account.ledger, (struct lp_slow_call){time + US, time + 900 * US});
        lp_ledger_judge(&account.ledger, (struct lp_reading){time + MS, (time + MS) / TICK * TICK},
                        0);
    }
    expect_account(&account, 20 * MS, 0, 0);
}

TEST(brief_sleeps_leave_the_cpu_time_that_the_kernel_counts) {
    struct account account = open_account();
    for (uint64_t call = 1; call <= 10000; call++) { /* 10 us a round, of which 4 are work */
        uint64_t end = call * 10 * US;
        lp_ledger_call(&account.ledger, (struct lp_slow_call){end - 9 * US, end});
        if (call % 100) continue;
        lp_ledger_judge(&account.ledger,
                        (struct lp_reading){end, call * 4 * US, 0, call, .sleeps = call}, 0);
    }
    expect_account(&account, 100 * MS, 0, 60 * MS);
}

TEST(lost_time_goes_to_the_longest_gap) {
    struct account account = open_account();
    for (uint64_t time = 0; time <= 20 * MS; time += time == 8 * MS ? 6 * MS : 100 * US)
        lp_ledger_activity(&account.ledger, time);
    lp_ledger_usage(&account.ledger, 20 * MS, (struct lp_usage){15 * MS, 0, 1});
    expect_account(&account, 20 * MS, 5 * MS, 0);
    ck_assert(account.left_at >= 8 * MS && account.left_at <= 9 * MS);
}

TEST(a_wait_for_a_cpu_that_is_over_is_not_charged_to_one_that_goes_on) {
    struct account account = open_account();
    lp_ledger_reading(&account.ledger, (struct lp_reading){0, 0, 0, 1});
    lp_ledger_activity(&account.ledger, 3 * MS); /* after 2 ms without a CPU */
    /* It was preempted again at 3.5 ms, which the kernel's figures do not show yet. */
    lp_ledger_reading(&account.ledger, (struct lp_reading){7 * MS, 1500 * US, 2 * MS, 2});
    expect_account(&account, 7 * MS, 2 * MS, 0);
    ck_assert_uint_le(account.left_at, MS);
}

TEST(lost_time_without_a_preemption_is_sleep) {
    struct account account = open_account();
    lp_ledger_usage(&account.ledger, 20 * MS, (struct lp_usage){15 * MS, 1, 0});
    expect_account(&account, 20 * MS, 0, 5 * MS);
}

TEST(sleep_that_no_wrapper_saw_is_placed_by_readings) {
    struct account account = open_account();
    lp_ledger_reading(&account.ledger, (struct lp_reading){10 * MS, 7 * MS, .asleep = true});
    lp_ledger_reading(&account.ledger, (struct lp_reading){20 * MS, 7 * MS, .asleep = true});
    lp_ledger_reading(&account.ledger, (struct lp_reading){30 * MS, 11 * MS});
    expect_account(&account, 30 * MS, 0, 19 * MS);
    ck_assert_uint_eq(account.left_at, 7 * MS);
}

TEST(nothing_changes_below_the_floor) {
    struct account account = open_account();
    account.ledger.floor = 16 * MS;
    lp_ledger_usage(&account.ledger, 20 * MS, (struct lp_usage){10 * MS, 0, 1});
    expect_account(&account, 20 * MS, 4 * MS, 0);
    ck_assert_uint_eq(account.left_at, 16 * MS);
}

TEST(audit_finds_stolen_time_and_nothing_else) {
    struct account account = open_account();
    lp_ledger_switch(&account.ledger, 0, false);
    lp_ledger_switch(&account.ledger, 20 * MS, true);
    for (uint64_t time = 0; time <= 200 * MS; time += MS) {
        uint64_t stolen = time < 100 * MS ? 0 : LP_MIN(time - 100 * MS, 30 * MS);
        lp_ledger_audit(&account.ledger, 20 * MS + time, time / TICK * TICK - stolen / TICK * TICK,
                        0);
        if (time == 100 * MS) ck_assert_uint_eq(account.left_at, 0);
    }
    on_change(&account.ledger, 220 * MS, LP_CPU_RUNNING);
    ck_assert_uint_le(account.ns[LP_CPU_PREEMPTED], 30 * MS);
    ck_assert_uint_ge(account.ns[LP_CPU_PREEMPTED], 30 * MS - TICK);
}

TEST(audit_adds_the_cost_of_switches) {
    struct account account = open_account();
    for (uint64_t slice = 0; slice < 10000; slice++) { /* 10 us are reported, and 12 are used */
        uint64_t time = slice * 30 * US;
        struct lp_ledger *ledger = &account.ledger;
        if (slice % 100 == 0) lp_ledger_audit(ledger, time, slice * 12 * US, 0);
        on_change(ledger, lp_ledger_switch(ledger, time, true), LP_CPU_RUNNING);
        on_change(ledger, lp_ledger_switch(ledger, time + 10 * US, false), LP_CPU_ASLEEP);
        if (slice % 100 == 99) ck_assert_uint_le(account.ns[LP_CPU_RUNNING], (slice + 1) * 12 * US);
    }
    ck_assert_uint_ge(account.ns[LP_CPU_RUNNING], 119 * MS);
}

TEST(audit_adds_the_cost_of_waking_a_virtual_cpu) {
    struct account account = open_account();
    for (uint64_t slice = 0; slice < 400; slice++) { /* 500 us are reported, and 540 are used */
        uint64_t time = slice * MS;
        struct lp_ledger *ledger = &account.ledger;
        if (slice % 4 == 0) lp_ledger_audit(ledger, time, slice * 540 * US, 0);
        on_change(ledger, lp_ledger_switch(ledger, time, true), LP_CPU_RUNNING);
        on_change(ledger, lp_ledger_switch(ledger, time + 500 * US, false), LP_CPU_ASLEEP);
    }
    ck_assert_uint_ge(account.ns[LP_CPU_RUNNING], 215 * MS);
    ck_assert_uint_le(account.ns[LP_CPU_RUNNING], 216 * MS);
}

/* A thread as the kernel sees it. /proc has its CPU time as of the last tick or switch, and its
 * delay as of its last arrival on a CPU. */
struct kernel {
    struct account account;
    uint64_t now, next_reading, call_begin, ns[LP_CPU_UNKNOWN];
    struct lp_reading shown;
    struct lp_usage usage;
};

#define STEP (50 * US)

static void pass(struct kernel *kernel, enum lp_cpu cpu, uint64_t steps, bool makes_events) {
    kernel->shown.asleep = kernel->shown.in_call = cpu == LP_CPU_ASLEEP;
    while (steps--) {
        kernel->now += STEP;
        kernel->ns[cpu] += STEP;
        if (kernel->now % TICK == 0) kernel->shown.cpu_ns = kernel->ns[LP_CPU_RUNNING];
        if (makes_events) lp_ledger_activity(&kernel->account.ledger, kernel->now);
        if (kernel->now < kernel->next_reading) continue;
        kernel->shown.time = kernel->now;
        kernel->next_reading = kernel->now + 1050 * US;
        lp_ledger_judge(&kernel->account.ledger, kernel->shown, kernel->call_begin);
        if (!kernel->call_begin || kernel->now - kernel->call_begin > 5 * MS)
            lp_ledger_reading(&kernel->account.ledger, kernel->shown);
    }
    kernel->shown.cpu_ns = kernel->usage.cpu_ns = kernel->ns[LP_CPU_RUNNING];
    kernel->shown.delay_ns = kernel->ns[LP_CPU_PREEMPTED];
    kernel->shown.slices += cpu != LP_CPU_RUNNING;
    kernel->shown.preemptions = kernel->usage.preemptions += cpu == LP_CPU_PREEMPTED;
}

static void block(struct kernel *kernel, uint64_t steps) {
    uint64_t begin = kernel->call_begin = kernel->now;
    lp_ledger_activity(&kernel->account.ledger, begin);
    kernel->shown.sleeps = ++kernel->usage.sleeps;
    pass(kernel, LP_CPU_ASLEEP, steps, false);
    kernel->call_begin = 0;
    lp_ledger_call(&kernel->account.ledger, (struct lp_slow_call){begin, kernel->now});
}

static const struct {
    bool makes_events;
    unsigned percent_sleeps; /* of the times that it leaves the CPU; the rest are preemptions */
} workloads[] = {{true, 0}, {false, 0}, {true, 30}, {false, 30}, {true, 100}, {false, 100}};

TEST_EACH(account_of_a_contended_thread_is_within_3_percent, LP_COUNT(workloads)) {
    struct kernel kernel = {.account = open_account()};
    uint64_t seed = (uint64_t)_i;
    for (int slice = 0; slice < 500; slice++) {
        pass(&kernel, LP_CPU_RUNNING, 1 + random_below(&seed, 120), workloads[_i].makes_events);
        if (random_below(&seed, 100) < workloads[_i].percent_sleeps)
            block(&kernel, 1 + random_below(&seed, 400));
        else
            pass(&kernel, LP_CPU_PREEMPTED, 1 + random_below(&seed, 240), false);
    }
    lp_ledger_usage(&kernel.account.ledger, kernel.now, kernel.usage);
    on_change(&kernel.account.ledger, kernel.now, LP_CPU_RUNNING);
    for (int cpu = 0; cpu < LP_CPU_UNKNOWN; cpu++) {
        uint64_t found = kernel.account.ns[cpu], truth = kernel.ns[cpu];
        ck_assert_msg(found >= truth * 97 / 100 && found <= truth * 103 / 100,
                      "state %d has %" PRIu64 " ns, not %" PRIu64, cpu, found, truth);
    }
    free(kernel.account.ledger.calls.items);
}
