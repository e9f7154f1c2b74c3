AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)
# Vector moves of small structures stall on the stores that have just filled them.
COMMON_CFLAGS = -std=c11 -fno-tree-slp-vectorize $(ALIGN_JUMPS) $(WARNINGS)
AM_CFLAGS = $(COMMON_CFLAGS) $(SANITIZERS) $(DEPS_CFLAGS)
if MUSL
AM_CFLAGS += -include $(top_srcdir)/src/base/musl.h
endif

include $(srcdir)/src/sources.am
include $(srcdir)/preload/sources.am
include $(srcdir)/cli/sources.am
include $(srcdir)/cli/collect/sources.am

if X86_64
guest_sources += src/arch/x86_64.c src/arch/x86_64_decode.c src/arch/x86_64_decode.h \
	src/lua/landmarks_x86_64.c src/code/x86_64.c
processor_sources = cli/attach/machine_x86_64.c cli/native/instructions_x86_64.c
else
guest_sources += src/arch/aarch64.c src/arch/aarch64_decode.h src/lua/landmarks_aarch64.c \
	src/code/aarch64.c
processor_sources = cli/attach/machine_aarch64.c cli/native/instructions_aarch64.c
endif

ARFLAGS = cr
noinst_LIBRARIES = src/libluaprof.a
src_libluaprof_a_SOURCES += $(guest_sources)

# The preloaded library is linked like a program, which spares libtool. It binds at load, because
# lazy binding takes much stack, and its symbol table stays off the pages that hold code.
GUEST_COMPILING = $(COMMON_CFLAGS) -fPIC -fvisibility=hidden -fasynchronous-unwind-tables -fno-plt \
	-include $(top_srcdir)/preload/loader/weak.h
GUEST_LINKING = -shared -nodefaultlibs -Wl,-z,now,-z,undefs,-z,separate-code \
	-Wl,--version-script=$(srcdir)/preload/versions.map
if X86_64
GUEST_LINKING += -Wl,--version-script=$(srcdir)/preload/versions_x86_64.map
endif

noinst_LIBRARIES += preload/libguest.a
preload_libguest_a_SOURCES = $(guest_sources)
preload_libguest_a_CFLAGS = $(GUEST_COMPILING)

preloaddir = $(pkglibdir)
preload_PROGRAMS = preload/libluaprof-preload.so preload/libluaprof-preload-musl.so
preload_libluaprof_preload_so_SOURCES = $(preload_sources)
preload_libluaprof_preload_so_CFLAGS = $(GUEST_COMPILING)
preload_libluaprof_preload_so_LDFLAGS = $(GUEST_LINKING)
preload_libluaprof_preload_so_LDADD = preload/libguest.a -lgcc

preload_libluaprof_preload_musl_so_SOURCES = $(preload_sources) preload/loader/musl_forks.c
preload_libluaprof_preload_musl_so_CFLAGS = $(GUEST_COMPILING) -DLP_FOR_ATTACHING_TO_MUSL
preload_libluaprof_preload_musl_so_LDFLAGS = $(GUEST_LINKING) -nostartfiles
preload_libluaprof_preload_musl_so_LDADD = preload/libguest.a -lgcc

# A packager's flags must not tie it to glibc: by its checked functions, by the stack protector's
# word in its loader, or by losing the marks of preload/loader/weak.h.
ANY_LIBC_CFLAGS = -Wp,-U_FORTIFY_SOURCE -fno-lto \
	$(if $(filter x86_64,$(host_cpu)),,-fno-stack-protector)
$(preload_libluaprof_preload_so_OBJECTS) $(preload_libluaprof_preload_musl_so_OBJECTS) \
	$(preload_libguest_a_OBJECTS) $(api_luaprof_so_OBJECTS) $(api_profile_so_OBJECTS): \
	override CFLAGS += $(ANY_LIBC_CFLAGS)

bin_PROGRAMS = cli/luaprof
cli_luaprof_SOURCES += $(collect_sources) $(processor_sources)
nodist_cli_luaprof_SOURCES = cli/page.c cli/live_page.c
cli_luaprof_CPPFLAGS = $(AM_CPPFLAGS) $(MHD_CFLAGS) -DLP_LIBRARY_FOLDER='"$(pkglibdir)"' \
	-DLP_LIBRARY_FROM_PROGRAM='"$(shell realpath -ms --relative-to="$(bindir)" "$(pkglibdir)")"'
cli_luaprof_LDADD = src/libluaprof.a $(DEPS_LIBS) -lpthread -ldl
if MUSL
# musl gives a thread 128 KB of stack, unless the program asks for more.
cli_luaprof_LDFLAGS = -Wl,-z,stack-size=8388608
endif
# It holds those folders, which another run of configure may change.
$(filter %-library.o,$(cli_luaprof_OBJECTS)): Makefile

# The viewer's styles, and its scripts, each after those that it imports.
viewer = $(addprefix $(srcdir)/viewer/,page.html \
	style.css layout.css side.css timeline.css panels.css figures.css \
	dom.js format.js palette.js data.js words.js state.js stacks.js focus.js banners.js times.js \
	lanes.js annotations.js lines.js labels.js legend.js \
	raster.js zones.js pauses.js timeline.js details.js kept.js jumps.js tracks.js scales.js \
	pointer.js samples.js costs.js profile.js grid.js flame.js table.js source.js profile_panel.js \
	zone_tree.js log.js requests.js panels.js parts.js delayed.js worst_case.js findings.js \
	overview.js side.js controls.js keys.js main.js)
CLEANFILES = cli/page.c

cli/page.c: $(srcdir)/viewer/embed.sh $(viewer)
	$(AM_V_GEN)$(MKDIR_P) cli && $(SHELL) $^ >$@.new && mv $@.new $@

CLEANFILES += cli/live_page.c
cli/live_page.c: $(addprefix $(srcdir)/viewer/,live.sh embed.sh live.html live.css console.js live.js) $(viewer)
	$(AM_V_GEN)$(MKDIR_P) cli && $(SHELL) $< $(viewer) >$@.new && mv $@.new $@

include $(srcdir)/api/api.am
include $(srcdir)/project.am
