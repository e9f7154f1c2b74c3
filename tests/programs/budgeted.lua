-- A small scheduler with known costs. Each argument plants a fault; see `planted` below.
local planted = {}
for _, word in ipairs(arg) do planted[word] = true end

local function burn(seconds)
  local stop = os.clock() + seconds
  repeat
    for _ = 1, 2000 do end
  until os.clock() >= stop
end
local function render() burn(planted.slow and 0.02 or 0.002) end
local function parse() burn(0.001) end
local function shell_out() os.execute("sleep 0.2") end
local function crunch() burn(0.2) end
local function await_reply() coroutine.yield() end
local function never_called() end

local parked = {}
local function handler()
  for round = 1, 30 do
    render()
    parse()
    if round == 10 and planted.block then shell_out() end
    if round == 10 and planted.hog then crunch() end
    if round == 10 and planted.fail then error("planted") end
    if planted.leak then
      parked[#parked + 1] = coroutine.create(await_reply)
      coroutine.resume(parked[#parked])
    end
    coroutine.yield()
  end
end
local function ticker()
  for _ = 1, 30 do coroutine.yield() end
end

local tasks = { coroutine.create(handler), coroutine.create(handler), coroutine.create(ticker) }
for _ = 1, 31 do
  for _, task in ipairs(tasks) do coroutine.resume(task) end
end
return never_called
