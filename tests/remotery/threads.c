/* Four threads make samples and set properties, with handlers in C. Prints the trees seen, the
 * samples in them, and the properties. As a library, `run_threads` does the same for a Lua. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api/remotery/abi.h"

#define THREADS 4
#define TURNS 500

static rmtProperty group = {.name = "workers"}, turns[THREADS];
static const char *const names[THREADS] = {"w0", "w1", "w2", "w3"};
static int trees, calls, members;

static void *work(void *argument) {
    rmtProperty *own = argument;
    _rmt_SetCurrentThreadName(own->name);
    for (int turn = 0; turn < TURNS; turn++) {
        _rmt_BeginCPUSample("job", 0, NULL);
        for (int part = 0; part < 2; part++) {
            _rmt_BeginCPUSample("part", RMTSF_Aggregate, NULL);
            _rmt_EndCPUSample();
        }
        _rmt_EndCPUSample();
        own->value.S32++;
        _rmt_PropertyAddValue(own, (rmtPropertyValue){.S32 = 1});
    }
    return NULL;
}

void run_threads(void);
void run_threads(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        turns[i] =
            (rmtProperty){.type = RMT_PropertyType_rmtS32, .name = names[i], .parent = &group};
        pthread_create(&threads[i], NULL, work, &turns[i]);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void on_tree(void *context, rmtSampleTree *tree) {
    static atomic_int within;
    assert(within++ == 0 && !context && _rmt_SampleTreeGetThreadName(tree)[0] == 'w');
    rmtSampleIterator iterator;
    _rmt_IterateChildren(&iterator, _rmt_SampleTreeGetRootSample(tree));
    while (_rmt_IterateNext(&iterator)) calls += (int)_rmt_SampleGetCallCount(iterator.sample);
    trees++;
    within--;
}

static void on_snapshot(void *count, rmtProperty *root) {
    for (rmtProperty *at = root->firstChild->firstChild; at; at = at->nextSibling) ++*(int *)count;
}

static void on_input(const char *line, void *is_done) {
    puts(line);
    *(int *)is_done = 1;
}

int main(int count, char **arguments) {
    int is_done = count < 2 || strcmp(arguments[1], "console") != 0;
    rmtSettings *settings = _rmt_Settings();
    settings->sampletree_handler = on_tree;
    settings->snapshot_callback = on_snapshot;
    settings->snapshot_context = &members;
    settings->input_handler = on_input;
    settings->input_handler_context = &is_done;
    void *instance = CreateGlobalInstance();
    run_threads();
    _rmt_PropertySnapshotAll();
    printf("%d %d %d\n", trees, calls, members);
    fflush(stdout);
    while (!is_done) {
        _rmt_LogText("");
        usleep(1000);
    }
    DestroyGlobalInstance(instance);
    return 0;
}
