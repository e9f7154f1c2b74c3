AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)
# Vector moves of small structures stall on the stores that have just filled them.
COMMON_CFLAGS = -std=c11 -fno-tree-slp-vectorize $(ALIGN_JUMPS) $(WARNINGS)
AM_CFLAGS = $(COMMON_CFLAGS) $(SANITIZERS) $(DEPS_CFLAGS)

# What both the target and the launcher run.
guest_sources = \
	src/arch/code.h src/elf/image.c src/elf/image.h src/lua/api.c src/lua/api.h \
	src/lua/bytecode.c src/lua/bytecode.h src/lua/call_site.c src/lua/clues.c src/lua/clues.h \
	src/lua/fit.c src/lua/fit.h src/lua/function.c src/lua/function.h src/lua/global.c \
	src/lua/global.h src/lua/layout.c src/lua/layout.h src/lua/memory.h src/lua/modules.c \
	src/lua/modules.h src/lua/names.h src/lua/require.h src/lua/roots.c src/lua/roots.h \
	src/lua/running.c src/lua/running.h src/lua/spin.c src/lua/spin.h src/lua/thread.c \
	src/lua/thread.h src/lua/walk.c src/lua/walk.h src/wire/attach.h src/wire/calls.c \
	src/wire/calls.def src/wire/calls.h src/wire/descriptions.h src/wire/filters.h \
	src/wire/launch.h src/wire/mix.h src/wire/peer.c src/wire/peer.h src/wire/pool.h \
	src/wire/records.h src/wire/stamp.h src/wire/text.h
if X86_64
guest_sources += src/arch/x86_64.c src/arch/x86_64_decode.c src/arch/x86_64_decode.h
else
guest_sources += src/arch/none.c
endif

ARFLAGS = cr
noinst_LIBRARIES = src/libluaprof.a
src_libluaprof_a_SOURCES = \
	src/base/alloc.c src/base/alloc.h src/base/json.c src/base/json.h src/base/load.c \
	src/base/load.h src/base/map.c src/base/map.h src/base/text.c src/base/text.h
src_libluaprof_a_SOURCES += \
	src/budget/blame.c src/budget/blame.h src/budget/budget.c src/budget/budget.h \
	src/budget/definitions.c src/budget/definitions.h src/budget/draft.c src/budget/draft.h \
	src/budget/gauge.c src/budget/gauge.h src/budget/judge.c src/budget/judge.h \
	src/budget/match.c src/budget/match.h src/budget/read.c
src_libluaprof_a_SOURCES += \
	src/compare/comparison.c src/compare/comparison.h src/compare/elapsed.c \
	src/compare/elapsed.h src/compare/flame.c src/compare/flame.h src/compare/import.c \
	src/compare/import.h src/compare/json.c src/compare/match.c src/compare/match.h \
	src/compare/present.c src/compare/present.h src/compare/ranks.c src/compare/ranks.h \
	src/compare/result.c src/compare/result.h src/compare/side.c src/compare/side.h
src_libluaprof_a_SOURCES += \
	src/export/conceal.c src/export/conceal.h src/export/folded.c src/export/folded.h \
	src/export/formats.c src/export/formats.h src/export/picture.c src/export/picture.h \
	src/export/plan.c src/export/plan.h src/export/pprof.c src/export/pprof.h \
	src/export/protobuf.c src/export/protobuf.h src/export/statemap.c src/export/statemap.h \
	src/export/svg.c src/export/svg.h src/export/trace.c src/export/trace.h \
	src/export/trace_counters.c src/export/trace_counters.h src/export/trace_detail.c \
	src/export/trace_detail.h src/export/trace_events.c src/export/trace_events.h \
	src/export/trace_loops.c src/export/trace_loops.h src/export/trace_marks.c \
	src/export/trace_marks.h src/export/weights.c src/export/weights.h
src_libluaprof_a_SOURCES += \
	src/gate/junit.c src/gate/markdown.c src/gate/outcome.c src/gate/outcome.h \
	src/gate/soundness.c src/gate/soundness.h
src_libluaprof_a_SOURCES += \
	src/model/event.h src/model/marks.c src/model/marks.h src/model/model.c src/model/model.h \
	src/model/names.c src/model/names.h src/model/notify.h src/model/run.c src/model/run.h \
	src/model/snapshot.c src/model/state.c src/model/state.h
src_libluaprof_a_SOURCES += \
	src/record/excerpt.c src/record/excerpt.h src/record/format.h src/record/ids.c \
	src/record/ids.h src/record/reader.c src/record/reader.h src/record/writer.c \
	src/record/writer.h
src_libluaprof_a_SOURCES += \
	src/report/extent.c src/report/extent.h src/report/findings.c src/report/findings.h \
	src/report/frames.c src/report/frames.h src/report/functions.c src/report/functions.h \
	src/report/holds.c src/report/holds.h src/report/incidents.c src/report/incidents.h \
	src/report/journal.c src/report/journal.h src/report/json.c src/report/latency.c \
	src/report/latency.h src/report/leaks.c src/report/leaks.h src/report/makeup.c \
	src/report/makeup.h src/report/marks.c src/report/marks.h src/report/modules.c \
	src/report/modules.h src/report/places.c src/report/places.h src/report/recent.c \
	src/report/recent.h src/report/report.c src/report/report.h src/report/sites.c \
	src/report/sites.h src/report/stalls.c src/report/stalls.h src/report/summary.c \
	src/report/summary_lines.c src/report/summary_lines.h src/report/summary_zones.c \
	src/report/summary_zones.h src/report/table.c src/report/table.h src/report/tasks.c \
	src/report/tasks.h src/report/totals.c src/report/totals.h src/report/wording.c \
	src/report/wording.h src/report/zones.c src/report/zones.h
src_libluaprof_a_SOURCES += \
	src/sched/ledger.c src/sched/ledger.h src/sched/sleeps.c src/sched/sleeps.h
src_libluaprof_a_SOURCES += \
	src/source/editions.c src/source/editions.h src/source/lines.c src/source/lines.h \
	src/source/match.c src/source/match.h src/source/outline.c src/source/outline.h \
	src/source/tokens.c src/source/tokens.h
src_libluaprof_a_SOURCES += \
	src/view/crowd.c src/view/crowd.h src/view/foreign.c src/view/foreign.h src/view/marks.c \
	src/view/marks.h src/view/recorded.c src/view/recorded.h src/view/report.c \
	src/view/series.c src/view/series.h src/view/sheet.c src/view/sheet.h \
	src/view/statemap_file.c src/view/statemap_file.h src/view/zones.c src/view/zones.h
src_libluaprof_a_SOURCES += $(guest_sources)

# The preloaded library is linked like a program, which spares libtool. It binds at load, because
# lazy binding takes much stack, and its symbol table stays off the pages that hold code.
preloaddir = $(pkglibdir)
preload_PROGRAMS = preload/libluaprof-preload.so preload/libluaprof-gate.so
preload_libluaprof_preload_so_SOURCES = \
	preload/api.h preload/api_calls.c preload/api_calls.h preload/api_errors.c \
	preload/api_link.c preload/aside.c preload/aside.h preload/attach.c preload/attach.h \
	preload/callers.c preload/callers.h preload/census.c preload/census.h preload/closing.c \
	preload/closing.def preload/confine.c preload/confine.h preload/count.c preload/count.h \
	preload/count_disguise.c preload/count_disguise.h preload/count_stacks.c \
	preload/count_stacks.h preload/describe.c preload/describe.h preload/dynamic.c \
	preload/dynamic.h preload/entries.c preload/entries.h preload/exec.c preload/filters.c \
	preload/filters.h preload/guest.h preload/imports.c preload/imports.h preload/interpose.c \
	preload/interpose.h preload/launch.c preload/launch.h preload/limits.c preload/limits.h \
	preload/loader_lock.c preload/loader_lock.h preload/lua_hooks.c preload/lua_hooks.h \
	preload/modules.c preload/modules.h preload/name_key.h preload/old_glibc.c \
	preload/old_glibc.h preload/patch.c preload/patch.h preload/probe.c preload/probe.h \
	preload/raw_syscall.c preload/reach.c preload/reach.h preload/real.c preload/runtime.c \
	preload/runtime.h preload/sanitizer.c preload/sanitizer.h preload/session.c \
	preload/session.h preload/stacks.c preload/stacks.h preload/start.c preload/start.h \
	preload/stdio_waits.c preload/stdio_waits.h preload/targets.c preload/targets.h \
	preload/thread.c preload/thread.h preload/wait.c preload/wait.h preload/window.c \
	preload/window.h preload/wrappers.c preload/writer.c preload/writer.h
preload_libluaprof_preload_so_SOURCES += $(guest_sources)
preload_libluaprof_preload_so_CFLAGS = $(COMMON_CFLAGS) -fPIC -fvisibility=hidden \
	-fasynchronous-unwind-tables -fno-plt
preload_libluaprof_preload_so_LDFLAGS = -shared -pthread -Wl,-z,now,-z,defs,-z,separate-code
if X86_64
preload_libluaprof_preload_so_LDFLAGS += -Wl,--version-script=$(srcdir)/preload/x86_64.map
endif

preload_libluaprof_gate_so_SOURCES = preload/gate.c
preload_libluaprof_gate_so_CFLAGS = $(COMMON_CFLAGS) -fPIC
preload_libluaprof_gate_so_LDFLAGS = -shared -nostdlib -Wl,-f,'$$ORIGIN/libluaprof-preload.so'

bin_PROGRAMS = cli/luaprof
cli_luaprof_SOURCES = \
	cli/attach.c cli/check.c cli/compare.c cli/doctor.c cli/dump.c cli/export.c cli/main.c \
	cli/report.c cli/run.c cli/top.c cli/view.c
cli_luaprof_SOURCES += \
	cli/attach/access.c cli/attach/access.h cli/attach/attachment.c cli/attach/attachment.h \
	cli/attach/borrow.c cli/attach/borrow.h cli/attach/channel.c cli/attach/channel.h \
	cli/attach/edits.c cli/attach/edits.h cli/attach/halt.c cli/attach/halt.h \
	cli/attach/interrupted.c cli/attach/interrupted.h cli/attach/load.c cli/attach/load.h \
	cli/attach/machine.c cli/attach/machine.h cli/attach/objects.c cli/attach/objects.h \
	cli/attach/obstacles.c cli/attach/obstacles.h cli/attach/safety.c cli/attach/safety.h \
	cli/attach/target.c cli/attach/target.h cli/attach/transfer.c cli/attach/transfer.h \
	cli/attach/unload.c cli/attach/unload.h
cli_luaprof_SOURCES += \
	cli/collect/adopt.c cli/collect/clock.c cli/collect/clock.h cli/collect/collector.c \
	cli/collect/collector.h cli/collect/console.c cli/collect/console.h \
	cli/collect/coroutines.c cli/collect/counts.c cli/collect/damage.c \
	cli/collect/descriptions.c cli/collect/found.c cli/collect/heaps.c cli/collect/internal.h \
	cli/collect/join.c cli/collect/join.h cli/collect/marks.c cli/collect/merge.c \
	cli/collect/outside.c cli/collect/perf.c cli/collect/polling.c cli/collect/pools.c \
	cli/collect/pools.h cli/collect/queue.c cli/collect/queue.h cli/collect/rings.c \
	cli/collect/rings.h cli/collect/sampler.c cli/collect/stream.c cli/collect/survey.c \
	cli/collect/targets.c cli/collect/targets.h cli/collect/tracks.c cli/collect/unreached.c \
	cli/collect/unreached.h cli/collect/waits.c cli/collect/warnings.c cli/collect/zones.c
cli_luaprof_SOURCES += \
	cli/common/flight.c cli/common/flight.h cli/common/gate.c cli/common/gate.h \
	cli/common/options.c cli/common/options.h cli/common/results.c cli/common/results.h
cli_luaprof_SOURCES += \
	cli/doctor/checks.h cli/doctor/machine.c cli/doctor/target.c
cli_luaprof_SOURCES += \
	cli/inspect/groups.c cli/inspect/groups.h cli/inspect/inspect.c cli/inspect/inspect.h \
	cli/inspect/internal.h cli/inspect/list.c cli/inspect/maps.c cli/inspect/maps.h \
	cli/inspect/pages.c cli/inspect/pages.h cli/inspect/runtimes.c cli/inspect/search.c \
	cli/inspect/texts.c cli/inspect/texts.h cli/inspect/threads.c cli/inspect/threads.h
cli_luaprof_SOURCES += \
	cli/io/descriptors.c cli/io/descriptors.h cli/io/destination.c cli/io/destination.h \
	cli/io/input.c cli/io/input.h cli/io/message.c cli/io/message.h cli/io/output.c \
	cli/io/output.h cli/io/path.c cli/io/path.h cli/io/progress.c cli/io/progress.h \
	cli/io/spare.c cli/io/spare.h
cli_luaprof_SOURCES += \
	cli/launch/child.c cli/launch/child.h cli/launch/library.c cli/launch/library.h \
	cli/launch/relay.c cli/launch/relay.h cli/launch/session.c cli/launch/session.h \
	cli/launch/trial.c cli/launch/trial.h
cli_luaprof_SOURCES += \
	cli/live/board.c cli/live/board.h cli/live/feed.c cli/live/feed.h cli/live/guard.c \
	cli/live/guard.h cli/live/http.c cli/live/http.h cli/live/live.c cli/live/live.h \
	cli/live/mhd.c cli/live/mhd.h cli/live/server.c cli/live/server.h cli/live/tail.c \
	cli/live/tail.h
cli_luaprof_SOURCES += \
	cli/process/contents.c cli/process/contents.h cli/process/folders.c cli/process/folders.h \
	cli/process/frames.c cli/process/frames.h cli/process/procfs.c cli/process/procfs.h \
	cli/process/program.c cli/process/program.h cli/process/remote.c cli/process/remote.h \
	cli/process/sources.c cli/process/sources.h cli/process/symbols.c cli/process/symbols.h \
	cli/process/yama.c cli/process/yama.h
cli_luaprof_SOURCES += \
	cli/top/page.c cli/top/page.h cli/top/panels.c cli/top/panels.h cli/top/terminal.c \
	cli/top/terminal.h
nodist_cli_luaprof_SOURCES = cli/page.c cli/live_page.c
cli_luaprof_CPPFLAGS = $(AM_CPPFLAGS) $(MHD_CFLAGS) -DLP_LIBRARY_FOLDER='"$(pkglibdir)"' \
	-DLP_LIBRARY_FROM_PROGRAM='"$(shell realpath -ms --relative-to="$(bindir)" "$(pkglibdir)")"'
cli_luaprof_LDADD = src/libluaprof.a $(DEPS_LIBS) -lpthread
# It holds those folders, which another run of configure may change.
$(filter %-library.o,$(cli_luaprof_OBJECTS)): Makefile

# The viewer's scripts, each after those that it imports.
viewer = $(addprefix $(srcdir)/cli/viewer/,page.html style.css \
	dom.js format.js palette.js data.js stacks.js state.js lanes.js marks.js lines.js raster.js \
	zones.js timeline.js jumps.js tracks.js scales.js details.js pointer.js profile.js flame.js \
	table.js zone_tree.js log.js panels.js findings.js controls.js main.js)
CLEANFILES = cli/page.c

cli/page.c: $(srcdir)/cli/viewer/embed.sh $(viewer)
	$(AM_V_GEN)$(MKDIR_P) cli && $(SHELL) $^ >$@.new && mv $@.new $@

CLEANFILES += cli/live_page.c
cli/live_page.c: $(addprefix $(srcdir)/cli/viewer/,live.sh embed.sh live.html live.css live.js) $(viewer)
	$(AM_V_GEN)$(MKDIR_P) cli && $(SHELL) $< $(viewer) >$@.new && mv $@.new $@

include $(srcdir)/api/api.am
include $(srcdir)/project.am
