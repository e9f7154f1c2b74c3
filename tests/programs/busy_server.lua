-- For `top`: each group of coroutines leads in one figure. Files in the folder give it orders.
local socket, scheduler = require("socket"), require("scheduler")

local function crunch(seconds)
  local stop, sum = os.clock() + seconds, 0
  while os.clock() < stop do
    for i = 1, 20000 do sum = sum + i % 7 end
  end
  return sum
end

local held = {} -- luacheck: ignore held (or Lua would collect those that are parked)

local function await_client() scheduler.park() end

local function idler()
  held[coroutine.running()] = true
  await_client()
end

local function cruncher()
  while true do
    crunch(0.004)
    local stop = os.clock() + 0.001 -- so that with its callees it is well ahead of crunch
    repeat until os.clock() > stop
    scheduler.sleep(0.01)
  end
end

local function napper()
  while true do
    socket.sleep(0.004)
    scheduler.sleep(0.01)
  end
end

local function read_settings() return io.read() end

local function clerk()
  while not os.remove("quit") do
    if os.remove("block") then read_settings() end
    if os.remove("grow") then scheduler.spawn(idler) end
    scheduler.sleep(0.01)
  end
  os.exit(0)
end

for _ = 1, 50 do scheduler.spawn(idler) end
for _, body in ipairs({ cruncher, napper, clerk }) do scheduler.spawn(body) end
scheduler.spawn(function() collectgarbage(); print("ready"); io.stdout:flush() end)
scheduler.run()
