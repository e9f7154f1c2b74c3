-- A small round-robin scheduler with timers, for the tests of findings.
local socket = require("socket")

local scheduler, ready, timers = {}, {}, {}

function scheduler.spawn(body) ready[#ready + 1] = coroutine.create(body) end

function scheduler.sleep(seconds)
  timers[coroutine.running()] = socket.gettime() + seconds
  coroutine.yield()
end

-- Suspends the caller until someone passes it to wake.
function scheduler.park() coroutine.yield() end

function scheduler.wake(co) ready[#ready + 1] = co end

function scheduler.run()
  while ready[1] or next(timers) do
    local batch = ready
    ready = {}
    for _, co in ipairs(batch) do assert(coroutine.resume(co)) end
    local soonest = math.huge
    for _, time in pairs(timers) do soonest = math.min(soonest, time) end
    if not ready[1] and soonest < math.huge then socket.sleep(soonest - socket.gettime()) end
    for co, time in pairs(timers) do
      if time <= socket.gettime() then ready[#ready + 1], timers[co] = co, nil end
    end
  end
end

return scheduler
