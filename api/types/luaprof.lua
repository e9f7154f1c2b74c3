---@meta luaprof

---Zones, counters and frames for the luaprof profiler. Without it, the calls do nothing.
---@class luaprof
local luaprof = {}

---Ends its zone when it is closed.
---@class luaprof.Scope
local Scope = {}

---Ends the zone, for a Lua without `<close>`.
function Scope:close() end

---Begins a zone of the running coroutine, within those that it has open.
---@param name string
function luaprof.begin_zone(name) end

---Ends the innermost zone that `begin_zone` began.
function luaprof.end_zone() end

---Begins a zone that lasts to the end of the block: `local _ <close> = luaprof.zone("parse")`.
---@param name string
---@return luaprof.Scope
---@nodiscard
function luaprof.zone(name) end

---Adds to a counter, which starts at 0.
---@param name string
---@param delta? number 1 if it is left out
function luaprof.count(name, delta) end

---Sets a counter.
---@param name string
---@param value number
function luaprof.gauge(name, value) end

---Ends a frame, and begins the next.
function luaprof.frame() end

---Adds a line to the recording's log.
---@param text string
function luaprof.log(text) end

---Names the running coroutine and its task from now on; outside a coroutine, the thread.
---@param text? string nil gives a coroutine its own name back
function luaprof.name(text) end

---Takes the next line that was typed into the console of `--live`.
---@return string? line
function luaprof.input() end

---Whether the calls are recorded now.
---@return boolean
function luaprof.is_recording() end

return luaprof
