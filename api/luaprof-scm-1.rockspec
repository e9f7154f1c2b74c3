-- In this folder: luarocks make
rockspec_format = "3.0"
package = "luaprof"
version = "scm-1"
source = { url = "file://." }
description = {
    summary = "Zones, counters and frames for the luaprof profiler",
    detailed = [[The modules "luaprof" and "profile". They work without the profiler too.]],
    license = "MIT",
}
supported_platforms = { "linux" }
dependencies = { "lua >= 5.1, < 5.6" }
build = {
    type = "builtin",
    modules = {
        luaprof = { sources = { "lua/luaprof.c" }, incdirs = { "." } },
        profile = { sources = { "lua/profile.c" }, incdirs = { "." } },
    },
    copy_directories = { "types" },
}
