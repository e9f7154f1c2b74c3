-- A server on a small scheduler. Its arguments are steps, such as idle=0.5, block=0.2 or hog=0.2.
-- It prints each stall's own measure of its length, in seconds.
local socket, scheduler = require("socket"), require("scheduler")
local steps, done = {}, false
io.stdout:setvbuf("line")

local function ticker()
  while not done do scheduler.sleep(0.002) end
end

steps.idle = scheduler.sleep

function steps.block(seconds)
  local start = socket.gettime()
  socket.sleep(seconds) -- the guilty call
  print(socket.gettime() - start)
end

function steps.hog(seconds)
  local start, x = os.clock(), 0
  while os.clock() < start + seconds do for i = 1, 50000 do x = (x + i) % 7 end end
  print(os.clock() - start)
end

function steps.gate()
  while not io.open("gate") do scheduler.sleep(0.01) end
end

function steps.hang() io.read() end

function steps.fatal(seconds)
  steps.hog(seconds)
  os.exit(3)
end

function steps.early(seconds)
  local function forgotten() end
  coroutine.wrap(forgotten)()
  scheduler.sleep(seconds)
end

local function await_nothing() scheduler.park() end
local parked = {}

function steps.leak(count)
  for _ = 1, count do
    parked[#parked + 1] = coroutine.create(await_nothing)
    coroutine.resume(parked[#parked])
    scheduler.sleep(0.002)
  end
end

function steps.crowd(count)
  for _ = 1, count do
    parked[#parked + 1] = coroutine.create(await_nothing)
    coroutine.resume(parked[#parked])
    if #parked % 500 == 0 then scheduler.sleep(0) end
  end
end

scheduler.spawn(ticker)
scheduler.spawn(function()
  scheduler.sleep(0.01)
  for _, step in ipairs(arg) do
    local name, value = step:match("^(%a+)=?(.*)")
    steps[name](tonumber(value))
    scheduler.sleep(0)
  end
  done = true
end)
scheduler.run()
