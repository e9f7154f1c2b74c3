#include "src/export/trace_loops.h"

#include <inttypes.h>

#include "src/export/trace_events.h"
#include "src/report/spots.h"

#define FIRST_LOOP_ID 2000000000 /* above those of zones */

struct tracks {
    FILE *out;
    struct lp_trace_detail *detail;
    struct lp_map ids; /* a thread and a kind of track to its number */
};

static struct lp_trace_track track_of(struct tracks *tracks, int32_t pid, int32_t tid,
                                      const char *kind) {
    uint64_t key = lp_hash_text(lp_pair((uint32_t)pid, (uint32_t)tid), kind);
    bool is_new = !lp_map_get(&tracks->ids, key);
    if (is_new) lp_map_put(&tracks->ids, key, (uint32_t)tracks->ids.count + 1);
    struct lp_trace_track track = {FIRST_LOOP_ID + lp_map_get(&tracks->ids, key), pid};
    if (is_new) {
        char *name = lp_format("%s of thread %" PRId32, kind, tid);
        lp_trace_name(tracks->out, "thread_name", track, name);
        free(name);
    }
    return track;
}

static void write_slice(struct tracks *tracks, struct lp_trace_track track, const char *name,
                        uint64_t begin, uint64_t end) {
    lp_trace_write(tracks->out, lp_trace_event("B", name, track), begin);
    lp_trace_write(tracks->out, lp_trace_event("E", name, track), end);
}

static void write_loop(struct tracks *tracks, const struct lp_loop *loop, bool with_frames) {
    const struct lp_start_up *start_up = &loop->figures.start_up;
    if (start_up->duration_ns && lp_trace_keeps(tracks->detail, start_up->duration_ns))
        write_slice(tracks, track_of(tracks, loop->pid, loop->tid, "Start-up"), "start-up",
                    start_up->begin, start_up->begin + start_up->duration_ns);
    if (!with_frames) return;
    LP_EACH (frame, loop->figures.each_frame)
        if (lp_trace_keeps(tracks->detail, frame->length))
            write_slice(tracks, track_of(tracks, loop->pid, loop->tid, "Frames"), "frame",
                        frame->end - frame->length, frame->end);
}

void lp_trace_loops(const struct lp_stalls *stalls, bool with_frames,
                    struct lp_trace_detail *detail, FILE *out) {
    struct tracks tracks = {out, detail};
    struct lp_lens *lens = stalls->rules.lens;
    LP_EACH (loop, stalls->loops) write_loop(&tracks, loop, with_frames);
    LP_EACH (stall, stalls->cases) {
        if (!lp_trace_keeps(detail, stall->end - stall->begin)) continue;
        char *place = lp_stack_label(lens->names, lens, stall->stack, 1);
        char *name =
            lp_format("%s%s%s%s", lp_finding_kind_name(stall->kind), place[0] ? " in " : "", place,
                      lp_doubt_text(lens, stall->stack, stall->estimated));
        write_slice(&tracks, track_of(&tracks, stall->pid, stall->tid, "Stalls"), name,
                    stall->begin, stall->end);
        free(name);
        free(place);
    }
    lp_map_free(&tracks.ids);
}
