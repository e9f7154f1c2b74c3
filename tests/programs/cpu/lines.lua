-- Four lines of one function that differ in what they do. Prints each one's number and the CPU time
-- that it took. Arguments: the seconds to run, and "interpret" to turn LuaJIT's compiler off.
if arg[2] == "interpret" then require("jit").off() end
local clock, spent = os.clock, { 0, 0, 0, 0 }

local function work(n)
  local x, i, list = 0.5, 0, {}
  local a = clock()
  for k = 1, 2 * n do x = x * 0.999 + k end
  local b = clock()
  while i < 3 * n do i, x = i + 1, x / 3 + 1 end
  local c = clock()
  for k = 1, n do list[k % 64 + 1] = x end
  local d = clock()
  for k = 1, n / 8 do list[k + 0.5] = k end
  local e = clock()
  spent = { spent[1] + b - a, spent[2] + c - b, spent[3] + d - c, spent[4] + e - d }
  return list
end

-- Compiled code needs more rounds for its shortest line to outlast the time between two samples.
local rounds = package.loaded.jit and package.loaded.jit.status() and 400000 or 48000
while clock() < tonumber(arg[1]) do work(rounds) end
for place, seconds in ipairs(spent) do print(7 + 2 * place, seconds) end
