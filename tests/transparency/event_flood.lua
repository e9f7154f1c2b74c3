-- Far more switches and coroutines than any buffer holds: the profiler must
-- drop events when it is full, never block, fail or overrun.
local counter = coroutine.wrap(function()
  for i = 1, math.huge do coroutine.yield(i) end
end)
local total = 0
for _ = 1, 1000000 do total = total + counter() end

local function pause() coroutine.yield() end
local waiting = {}
for i = 1, 70000 do
  waiting[i] = coroutine.wrap(pause)
  waiting[i]()
end
print(total, #waiting)
