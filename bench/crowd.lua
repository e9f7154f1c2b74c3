-- Many coroutines that take turns. Arguments: how many, and the number of switches in all.
local count, switches = tonumber(arg[1]), tonumber(arg[2])

local function wait() coroutine.yield() end

local function worker()
  while true do wait() end
end

local all = {}
for i = 1, count do all[i] = coroutine.wrap(worker) end
for _ = 1, switches / count do
  for i = 1, count do all[i]() end
end
