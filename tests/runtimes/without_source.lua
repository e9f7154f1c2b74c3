-- Runs a script under a chunk name that leads to no file, so that names must come from call sites.
local file = assert(io.open((...)))
local source = file:read("*a")
file:close()
assert((rawget(_G, "loadstring") or load)(source, "@nowhere/coroutines.lua"))()
