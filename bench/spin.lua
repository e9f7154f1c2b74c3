-- Coroutines that take turns, from one line of input until the next. After each such spell it
-- prints the longest time that one turn of them all took, and the resumes per second of CPU.
-- Argument: how many coroutines.
local socket = require("socket")
local count = assert(tonumber((...)), "usage: spin.lua COUNT")
local TURNS_PER_LOOK = 20
local input = { { getfd = function() return 0 end } }

local function wait() coroutine.yield() end

local function worker()
  while true do wait() end
end

local all = {}
for i = 1, count do
  all[i] = coroutine.wrap(worker)
  all[i]()
end

local function spin()
  local longest, turns, cpu, last = 0, 0, os.clock(), socket.gettime()
  print("spinning")
  repeat
    for i = 1, count do all[i]() end
    turns = turns + 1
    local is_over = turns % TURNS_PER_LOOK == 0 and socket.select(input, nil, 0)[1]
    local now = socket.gettime()
    longest, last = math.max(longest, now - last), now
  until is_over
  print(longest, turns * count / (os.clock() - cpu))
end

io.stdin:setvbuf("no")
io.stdout:setvbuf("line")
while io.read() do
  spin()
  io.read()
end
