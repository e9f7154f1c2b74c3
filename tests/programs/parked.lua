-- Leaves coroutines in every state, then waits for its input two coroutines deep.
local held = {}

local function fetch()
  coroutine.yield() -- fetch
end

local function client()
  fetch() -- client
end

local function timer()
  coroutine.yield() -- timer
end

local function unborn() end

local function broken()
  error("planted") -- broken
end

local function dropped()
  coroutine.yield()
end

local function start(count, body, resumes)
  local made = {}
  for i = 1, count do
    made[i] = coroutine.create(body)
    for _ = 1, resumes do coroutine.resume(made[i]) end
  end
  return made
end

for _ = 1, 10 do -- mixed, so that freed memory lies between the living
  held[#held + 1] = { start(30, client, 1), start(7, timer, 1), start(5, timer, 2) }
  held.dropped = { held.dropped, start(9, dropped, 1), start(9, dropped, 0) }
end
held.others = { start(4, unborn, 0), start(3, broken, 1) }

local function reader()
  held.dropped = nil
  collectgarbage()
  collectgarbage()
  print("ready")
  io.stdout:flush()
  io.read() -- reader
end

local function middle()
  coroutine.wrap(reader)() -- middle
end

coroutine.resume(coroutine.create(middle)) -- main chunk
print(#held)
