-- Three callers of one tiny function, with loops in the ratio 10:30:60. Prints the CPU time that
-- each took. Arguments: the seconds to run, and "interpret" to turn LuaJIT's compiler off.
if arg[2] == "interpret" then require("jit").off() end

local function tiny(x) return (x * 31 + 7) % 1009 end

local function small(n)
  local x = 0
  for _ = 1, n do x = tiny(x) end
  return x
end

local function medium(n)
  local x = 0
  for _ = 1, n do x = tiny(x) end
  return x
end

local function large(n)
  local x = 0
  for _ = 1, n do x = tiny(x) end
  return x
end

local spent, sum = { 0, 0, 0 }, 0
while os.clock() < tonumber(arg[1]) do
  local start = os.clock()
  sum = sum + small(20000)
  local first = os.clock()
  sum = sum + medium(60000)
  local second = os.clock()
  sum = sum + large(120000)
  spent = { spent[1] + first - start, spent[2] + second - first, spent[3] + os.clock() - second }
end
print(spent[1], spent[2], spent[3], sum)
