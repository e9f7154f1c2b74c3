/* notices.c: says what could not be seen, and what to do about it. */
#include <limits.h>
#include <string.h>

#include "cli/collect/internal.h"
#include "cli/process/procfs.h"
#include "cli/process/program.h"
#include "src/base/text.h"

#define MAX_PROGRAMS 1024

/* Frees `text`. A blind spot is Lua that ran unrecorded, which rules out a gate's verdict. */
static void warn(struct lp_collector *collector, bool is_blind_spot, char *text) {
    const struct lp_run *run = &lp_recorder_model(collector->recorder)->run;
    bool known = false;
    LP_EACH (warning, run->warnings) known |= strcmp(*warning, text) == 0;
    if (!known)
        lp_record_fact(collector, (struct lp_event){.kind = LP_EVENT_WARNING, .text = text});
    if (is_blind_spot && !run->blind_spot)
        lp_record_fact(collector, (struct lp_event){.kind = LP_EVENT_BLIND_SPOT, .text = text});
    free(text);
}

void lp_collector_warn(struct lp_collector *collector, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    warn(collector, false, lp_vformat(format, arguments));
    va_end(arguments);
}

void lp_collector_withdraw(struct lp_collector *collector, const char *warning) {
    struct lp_run *run = &lp_recorder_model(collector->recorder)->run;
    size_t kept = 0;
    LP_EACH (known, run->warnings) {
        if (strcmp(*known, warning) == 0)
            free(*known);
        else
            run->warnings.items[kept++] = *known;
    }
    run->warnings.count = kept;
}

void lp_warn_blind_spot(struct lp_collector *collector, const char *text) {
    warn(collector, true, lp_copy(text));
}

void lp_collector_excuse(struct lp_collector *collector, const char *warning) {
    const struct lp_run *run = &lp_recorder_model(collector->recorder)->run;
    char *path = run->command.count ? lp_program_find(run->command.items[0]) : NULL;
    collector->excused = true;
    warn(collector, path && lp_contents_of(&collector->unreached.files, path).has_lua,
         lp_copy(warning));
    free(path);
}

void lp_warn_miscount(struct lp_collector *collector, const char *reason) {
    if (!collector->counts) return;
    lp_record_fact(collector, (struct lp_event){.kind = LP_EVENT_COUNTING, .text = reason});
    lp_collector_warn(collector, "The count of instructions cannot be trusted: %s.", reason);
}

void lp_warn_damage(struct lp_collector *collector) {
    if (collector->has_damage) return;
    collector->has_damage = true;
    warn(
        collector, true,
        lp_format("The data is damaged: some time after %s, the program wrote over the memory that "
                  "it shares with luaprof. From then on its states are unknown, and its events are "
                  "missing and not counted. Look for a stray write, as with AddressSanitizer.",
                  lp_show_time(collector->merged).text));
    lp_warn_miscount(collector, "the program wrote over the counters or the events");
}

void lp_warn_no_proc(struct lp_collector *collector) {
    lp_collector_warn(
        collector,
        "/proc is not mounted for this pid namespace, so the files that calls wait "
        "for have no names, and sleeps outside the C library no cause.%s Mount /proc.",
        collector->perf ? ""
                        : " Without perf events too, time that a thread was preempted "
                          "may be shown as CPU time, and only the first process has "
                          "CPU stacks.");
}

static const char *const miscounts[LP_NOTICE_COUNT] = {
    [LP_NOTICE_OWN_HOOK] = "the program sets or removes a Lua hook of its own, and a state has "
                           "only one; turn that off, or measure time",
    [LP_NOTICE_COMPILED] = "LuaJIT's compiler is on, and compiled code calls no hook; use `luajit "
                           "-joff` or jit.off(), or measure time",
    [LP_NOTICE_UNCOUNTED] = "a Lua lacks lua_sethook, or its lua_pcall cannot be hooked; use a "
                            "stock Lua, or measure time",
    [LP_NOTICE_MANY_RUNTIMES] = "not every copy of Lua is recorded",
    [LP_NOTICE_CONFINED] = "a process forbade what recording needs",
    [LP_NOTICE_HUSHED] = "a process may have forbidden what recording needs",
};

/* A forked child tells of the Lua that it inherited only once it runs that. */
static bool may_have_lua(struct lp_collector *collector, const struct lp_process_image *image) {
    for (size_t forks = 0; image && forks <= collector->images.count; forks++) {
        for (size_t i = 0; i < LP_MAX_RUNTIMES; i++)
            if (image->runtimes[i].layout.family != LP_LUA_NONE) return true;
        if (!image->parent_token) return false;
        image = lp_image_find(collector, image->parent_token);
    }
    return true;
}

void lp_warn_notice(struct lp_collector *collector, const struct lp_process_image *image,
                    enum lp_notice notice) {
    static const char *const texts[LP_NOTICE_COUNT] = {
        [LP_NOTICE_LAYOUT] = "has a Lua whose structures differ too much from the stock ones. "
                             "States are recorded, but function names and stacks are missing; a "
                             "stock build of Lua gives them.",
        [LP_NOTICE_NO_DLOPEN] = "cannot be watched as it loads libraries (a debugger is attached, "
                                "code may not be written, or this is not x86-64). A Lua that it "
                                "loads later is seen only if that is a shared PUC Lua.",
        [LP_NOTICE_NO_LOAD_HOOK] = "has a Lua whose lua_load cannot be hooked. If it reloads code, "
                                   "a stack may keep the names of the code before.",
        [LP_NOTICE_MANY_RUNTIMES] = "has more than 16 copies of Lua loaded. The others are not "
                                    "recorded.",
        [LP_NOTICE_CONFINED] = "forbade itself calls that recording needs (seccomp), or limited "
                               "its address space to under 33 MB. From then on only its threads' "
                               "states are recorded; lift that restriction to see the rest.",
        [LP_NOTICE_HUSHED] =
            "may set a seccomp filter by an inline system call, so luaprof makes no "
            "system calls in it. Some names, stacks and targets are missing.",
        [LP_NOTICE_NEWER_API] = "has code that was built with the luaprof.h of a later luaprof. "
                                "Its zones and counters are missing; record it with that version.",
    };
    if (notice == LP_NOTICE_UNREADABLE)
        collector->has_left_environment = true; /* only matters if a program is then started */
    bool is_blind_spot = notice == LP_NOTICE_CONFINED
                             ? may_have_lua(collector, image)
                             : notice == LP_NOTICE_MANY_RUNTIMES || notice == LP_NOTICE_LAYOUT;
    if (miscounts[notice] && (is_blind_spot || notice != LP_NOTICE_CONFINED))
        lp_warn_miscount(collector, miscounts[notice]);
    if (texts[notice])
        warn(collector, is_blind_spot,
             lp_format("%s %s", image->name[0] ? image->name : "A process", texts[notice]));
}

void lp_warn_misuse(struct lp_collector *collector, enum lp_misuse misuse, uint32_t label) {
    static const char *const texts[] = {
        [LP_STRAY_END] = "The program ended a zone when none was open in that coroutine or thread. "
                         "The call was ignored; look for an end_zone without its begin_zone",
        [LP_TOO_DEEP] =
            "Zones more than 256 deep are not recorded. Look for a begin_zone without its end_zone",
        [LP_TOO_MANY_LABELS] = "The program gave more than 65,536 names to zones, counters and "
                               "coroutines, so the rest are shown as one. Keep ids out of names",
        [LP_NOT_A_NUMBER] =
            "A counter was given a value that is not a finite number, which was ignored"};
    if (collector->misuses >> misuse & 1) return;
    collector->misuses |= 1u << misuse;
    const char *name = lp_text_of(collector->names, lp_function_of(collector->names, label)->name);
    lp_collector_warn(collector, name[0] ? "%s (first seen at \"%s\")." : "%s.%s", texts[misuse],
                      name);
}

void lp_note_path(struct lp_collector *collector, const char *path) {
    collector->has_inner_luaprof |= strcmp(basename(path), "luaprof") == 0;
    LP_EACH (known, collector->programs)
        if (strcmp(*known, path) == 0) return;
    if (collector->programs.count < MAX_PROGRAMS) *LP_APPEND(collector->programs) = lp_copy(path);
}

void lp_note_program(struct lp_collector *collector, pid_t pid) {
    char path[PATH_MAX];
    if (lp_read_link(path, sizeof path, "/proc/%d/exe", pid)) lp_note_path(collector, path);
}

/* A short command may have ended before /proc was asked about it. */
static void note_command(struct lp_collector *collector, const char *command) {
    char path[PATH_MAX], *program = lp_program_find(command);
    if (program && realpath(program, path)) lp_note_path(collector, path);
    free(program);
}

void lp_warn_at_end(struct lp_collector *collector) {
    lp_unreached_settle(collector, true);
    const struct lp_run *run = &lp_recorder_model(collector->recorder)->run;
    bool explained = collector->excused || collector->has_damage || run->runtimes.count ||
                     collector->labels.count;
    if (collector->root && !collector->excused) note_command(collector, run->command.items[0]);
    LP_EACH (path, collector->programs)
        if (lp_program_hides_lua(*path)) {
            warn(collector, true, lp_format("%s " LP_NO_SYMBOLS, *path));
            explained = true;
        }
    if (explained) return;
    lp_collector_warn(collector,
                      "No Lua was found, so only threads' states are recorded. If the program has "
                      "one, it lacks symbols or was never loaded: keep its symbol table, or link "
                      "it with -Wl,-E. `luaprof doctor PROGRAM` tells more.");
}
