#include "api/remotery/properties.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/remotery/handlers.h"

#define BUCKET_BITS 10
#define MAX_NESTING 64 /* which also ends a circle of parents */

/* What we know of an address. Entries are never freed, so they are found without the lock. */
struct property_entry {
    rmtProperty *property;
    struct property_entry *_Atomic in_bucket, *_Atomic next;
    struct property_entry *group;
    _Atomic bool is_listed;
    _Atomic bool is_unrecorded; /* it has been set since its counter was */
    char path[LP_RMT_NAME_SIZE];
};

static struct property_entry *_Atomic buckets[1 << BUCKET_BITS];
static struct property_entry *_Atomic first, *last; /* groups come before their members */
static _Atomic uint32_t frame;
static _Atomic bool takes_snapshots;

static struct property_entry *_Atomic *bucket_of(const rmtProperty *property) {
    return &buckets[(uintptr_t)property * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

static struct property_entry *find(const rmtProperty *property) {
    struct property_entry *entry = *bucket_of(property);
    while (entry && entry->property != property) entry = entry->in_bucket;
    return entry;
}

static bool is_current(const struct property_entry *entry) {
    return entry && entry->is_listed && entry->property->initialised;
}

static struct property_entry *new_entry(rmtProperty *property) {
    struct property_entry *entry = calloc(1, sizeof *entry);
    if (!entry) return NULL;
    entry->property = property;
    entry->in_bucket = *bucket_of(property);
    *bucket_of(property) = entry;
    return entry;
}

static void forget_members(rmtProperty *group) {
    group->firstChild = group->lastChild = NULL;
}

static void join_group(const struct property_entry *entry) {
    rmtProperty *property = entry->property;
    rmtProperty *group = entry->group ? entry->group->property : &lp_rmt_root_property;
    property->parent = group;
    property->nextSibling = NULL;
    atomic_thread_fence(memory_order_release); /* a callback may be walking the group */
    *(group->lastChild ? &group->lastChild->nextSibling : &group->firstChild) = property;
    group->lastChild = property;
}

/* A property that the program has made anew in the place of another has lost its links. */
static void join_all_again(void) {
    forget_members(&lp_rmt_root_property);
    for (struct property_entry *entry = first; entry; entry = entry->next)
        forget_members(entry->property);
    for (struct property_entry *entry = first; entry; entry = entry->next) join_group(entry);
}

static void describe(struct property_entry *entry, struct property_entry *group) {
    rmtProperty *property = entry->property;
    const char *name = property->name ? property->name : "";
    uint32_t within = group ? group->property->uniqueID : 0;
    char path[2 * LP_RMT_NAME_SIZE];
    snprintf(path, sizeof path, "%s%s%.255s", group ? group->path : "", group ? "/" : "", name);
    memcpy(entry->path, path, sizeof entry->path - 1);
    entry->group = group;
    property->nameHash = lp_rmt_name_hash(name, NULL);
    property->uniqueID = within ^ (property->nameHash + 0x9e3779b9 + (within << 6) + (within >> 2));
}

/* Under the lock. Returns NULL if it nests too deep or there is no memory. */
static struct property_entry *enlist(rmtProperty *property, unsigned depth) {
    struct property_entry *entry = find(property), *group = NULL;
    if (is_current(entry)) return entry;
    if (property->parent && property->parent != &lp_rmt_root_property) {
        group = depth < MAX_NESTING ? enlist(property->parent, depth + 1) : NULL;
        if (!group) return NULL;
    }
    if (!entry) entry = new_entry(property);
    if (!entry) return NULL;
    describe(entry, group);
    if (entry->is_listed) {
        join_all_again();
    } else {
        forget_members(property);
        join_group(entry);
        entry->next = NULL;
        *(last ? &last->next : &first) = entry;
        last = entry;
    }
    property->initialised = true;
    entry->is_listed = true;
    return entry;
}

static struct property_entry *entry_of(rmtProperty *property) {
    struct property_entry *entry = find(property);
    if (is_current(entry)) return entry;
    LP_RMT_KEEP_ERRNO;
    lp_rmt_lock();
    entry = enlist(property, 0);
    lp_rmt_unlock();
    if (!entry)
        lp_rmt_warn("luaprof: a property is left out: its groups nest too deep or in a circle");
    return entry;
}

static double number_of(const rmtProperty *property) {
    rmtPropertyValue value = property->value;
    switch (property->type) {
    case RMT_PropertyType_rmtBool: return value.Bool != 0;
    case RMT_PropertyType_rmtS32: return value.S32;
    case RMT_PropertyType_rmtU32: return value.U32;
    case RMT_PropertyType_rmtF32: return value.F32;
    case RMT_PropertyType_rmtS64: return (double)value.S64;
    case RMT_PropertyType_rmtU64: return (double)value.U64;
    default: return value.F64;
    }
}

static void record(struct property_entry *entry) {
    if (entry->is_unrecorded) entry->is_unrecorded = false;
    if (entry->property->type != RMT_PropertyType_rmtGroup)
        luaprof_gauge(entry->path, number_of(entry->property));
}

/* One that is reset each frame is recorded once a frame, so that its counter shows the totals. */
static void note_change(rmtProperty *property, struct lp_rmt_call call) {
    if (!lp_rmt.current) return;
    struct property_entry *entry =
        property && property != &lp_rmt_root_property ? entry_of(property) : NULL;
    if (entry && !(property->flags & RMT_PropertyFlags_FrameReset))
        record(entry);
    else if (entry && !entry->is_unrecorded)
        entry->is_unrecorded = true;
    lp_rmt_serve(call, LP_RMT_ANY_CALL);
}

void _rmt_PropertySetValue(rmtProperty *property) {
    note_change(property, LP_RMT_THIS_CALL);
}

/* The caller has done the adding. */
void _rmt_PropertyAddValue(rmtProperty *property, rmtPropertyValue added) {
    (void)added;
    note_change(property, LP_RMT_THIS_CALL);
}

rmtError _rmt_PropertySnapshotAll(void) {
    if (!lp_rmt_require_instance()) return RMT_ERROR_REMOTERY_NOT_CREATED;
    takes_snapshots = true;
    for (struct property_entry *entry = first; entry; entry = entry->next) record(entry);
    lp_rmt_serve(LP_RMT_THIS_CALL, LP_RMT_SNAPSHOT);
    return RMT_ERROR_NONE;
}

static bool has_changed(const rmtProperty *property) {
    size_t size = property->type >= RMT_PropertyType_rmtS64 ? 8 : 4;
    return property->type != RMT_PropertyType_rmtGroup &&
           memcmp(&property->value, &property->lastFrameValue, size) != 0;
}

static void end_frame(struct property_entry *entry) {
    rmtProperty *property = entry->property;
    if (has_changed(property)) {
        property->prevValue = property->lastFrameValue;
        property->prevValueFrame = frame;
    }
    property->lastFrameValue = property->value;
    if (!(property->flags & RMT_PropertyFlags_FrameReset)) return;
    if (entry->is_unrecorded || !takes_snapshots) record(entry);
    property->value = property->defaultValue;
}

void _rmt_PropertyFrameResetAll(void) {
    if (!lp_rmt.current) return;
    for (struct property_entry *entry = first; entry; entry = entry->next) end_frame(entry);
    frame++;
    lp_rmt_serve(LP_RMT_THIS_CALL, LP_RMT_ANY_CALL);
}

void lp_rmt_properties_reset(void) {
    for (struct property_entry *entry = first; entry; entry = entry->next) entry->is_listed = false;
    first = last = NULL;
    forget_members(&lp_rmt_root_property);
    frame = 0;
    takes_snapshots = false;
}
