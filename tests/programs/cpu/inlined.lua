-- Nearly all the time is on line 5, which LuaJIT inlines in a side trace. Runs for arg[1] seconds.
local sin, exp = math.sin, math.exp

local function rare(x)
  return sin(exp(sin(x))) + sin(exp(sin(x + 1))) + sin(exp(sin(x + 2))) + sin(exp(sin(x + 3)))
end

local function usual(x) return x + 1 end

local function route(count)
  local sum = 0
  for i = 1, count do
    if i % 4 == 0 then sum = sum + rare(i) else sum = sum + usual(i) end
  end
  return sum
end

while os.clock() < tonumber(arg[1]) do route(100000) end
