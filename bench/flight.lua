-- A busy server that never ends by itself, with a stall every two seconds. Arguments: the seconds
-- to run, the number of idle coroutines, and "load" to compile new code for each request.
local seconds, idle, loads = tonumber(arg[1]), tonumber(arg[2]), arg[3] == "load"

local function wait() coroutine.yield() end

local function handle(number)
  if loads then
    load("coroutine.yield() return " .. number)()
  else
    wait()
  end
end

local parked = {}
for i = 1, idle do
  parked[i] = coroutine.wrap(wait)
  parked[i]()
end

local function stall() os.execute("sleep 0.2") end

local number, next_stall, stop = 0, 1, os.time() + seconds
while os.time() < stop do
  for _ = 1, 1000 do
    number = number + 1
    local request = coroutine.wrap(handle)
    request(number)
    request()
  end
  if os.clock() > next_stall then
    next_stall = next_stall + 2
    coroutine.wrap(stall)()
  end
end
