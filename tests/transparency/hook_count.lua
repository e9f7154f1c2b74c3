-- The script's own count hook must fire exactly as often as it does
-- unprofiled; saving and restoring a hook restarts its countdown.
if jit then jit.off() end -- compiled code calls no hooks

local function work()
  for _ = 1, 5000000 do end
end

local fired = 0
local function hook() fired = fired + 1 end

local co = coroutine.create(work)
debug.sethook(co, hook, "", 100000)
assert(coroutine.resume(co))
debug.sethook(co)
print("coroutine", fired)

fired = 0
debug.sethook(hook, "", 100000)
work()
local current, mask, count = debug.gethook()
debug.sethook()
print("main", fired, current == hook, mask, count)

local runaway = coroutine.create(function() while true do end end)
debug.sethook(runaway, function() error("over budget", 0) end, "", 5000000)
print(coroutine.resume(runaway))
