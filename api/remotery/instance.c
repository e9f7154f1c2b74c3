/* instance.c: the instance and its settings, and the calls that keep no state. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "api/remotery/handlers.h"
#include "api/remotery/opengl.h"
#include "api/remotery/properties.h"

static void *plain_malloc(void *context, uint32_t size) {
    (void)context;
    return malloc(size);
}

static void *plain_realloc(void *context, void *block, uint32_t size) {
    (void)context;
    return realloc(block, size);
}

static void plain_free(void *context, void *block) {
    (void)context;
    free(block);
}

/* Remotery's defaults, for a program that reads them or wraps the allocator. */
struct lp_rmt_instance lp_rmt = {{.port = 17815,
                                  .enableThreadSampler = true,
                                  .msSleepBetweenServerUpdates = 4,
                                  .messageQueueSizeInBytes = 1 << 20,
                                  .maxNbMessagesPerUpdate = 1000,
                                  .malloc = plain_malloc,
                                  .realloc = plain_realloc,
                                  .free = plain_free}};

static _Atomic unsigned creations; /* that have not been destroyed */

rmtSettings *_rmt_Settings(void) {
    LP_RMT_KEEP_ERRNO;
    lp_rmt_handlers_may_change();
    return &lp_rmt.settings;
}

void *CreateGlobalInstance(void) {
    lp_rmt_lock();
    if (creations++ == 0) {
        lp_rmt.life++;
        lp_rmt.created = lp_rmt_now();
    }
    lp_rmt.current = &lp_rmt;
    lp_rmt_unlock();
    return &lp_rmt;
}

rmtError _rmt_CreateGlobalInstance(Remotery **instance) {
    if (!instance) {
        lp_rmt_fail("luaprof: _rmt_CreateGlobalInstance needs a place for the instance");
        return RMT_ERROR_INVALID_INPUT;
    }
    *instance = CreateGlobalInstance();
    return RMT_ERROR_NONE;
}

static void destroy(const Remotery *instance, struct lp_rmt_call call) {
    LP_RMT_KEEP_ERRNO;
    if (instance != &lp_rmt || !creations) {
        lp_rmt_fail("luaprof: the instance to destroy is not one that was created");
        return;
    }
    lp_rmt_opengl_collect();
    lp_rmt_serve(call, LP_RMT_LAST_CALL);
    lp_rmt_lock();
    if (creations && --creations == 0) {
        lp_rmt.current = NULL;
        lp_rmt_handlers_reset();
        lp_rmt_properties_reset();
    }
    lp_rmt_unlock();
}

void _rmt_DestroyGlobalInstance(Remotery *instance) {
    destroy(instance, LP_RMT_THIS_CALL);
}

void DestroyGlobalInstance(void *instance) {
    destroy(instance, LP_RMT_THIS_CALL);
}

void _rmt_SetGlobalInstance(Remotery *instance) {
    lp_rmt.current = instance;
}

void SetGlobalInstance(void *instance) {
    _rmt_SetGlobalInstance(instance);
}

Remotery *_rmt_GetGlobalInstance(void) {
    return lp_rmt.current;
}

void *GetGlobalInstance(void) {
    return _rmt_GetGlobalInstance();
}

void _rmt_SetCurrentThreadName(const char *name) {
    struct lp_rmt_thread *thread = lp_rmt.current && name ? lp_rmt_thread() : NULL;
    if (!thread) return;
    LP_RMT_KEEP_ERRNO;
    snprintf(thread->name, sizeof thread->name, "%s", name);
    prctl(PR_SET_NAME, thread->name);
    LUAPROF_CALL(name(name, strlen(name), true));
    lp_rmt_serve(LP_RMT_THIS_CALL, LP_RMT_ANY_CALL);
}

void _rmt_LogText(const char *text) {
    if (!lp_rmt.current) return;
    while (text && *text) {
        size_t length = strcspn(text, "\n");
        LUAPROF_CALL(log(text, length));
        text += length + (text[length] == '\n');
    }
    lp_rmt_serve(LP_RMT_THIS_CALL, LP_RMT_ANY_CALL);
}

rmtError _rmt_MarkFrame(void) {
    if (!lp_rmt_require_instance()) return RMT_ERROR_REMOTERY_NOT_CREATED;
    luaprof_frame();
    lp_rmt_opengl_collect();
    lp_rmt_serve(LP_RMT_THIS_CALL, LP_RMT_FRAME);
    return RMT_ERROR_NONE;
}
