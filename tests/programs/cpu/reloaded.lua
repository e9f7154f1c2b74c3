-- Loads two functions of one size in turns, so that each takes over the addresses of the other.
-- Prints the CPU time of each. The argument is the seconds to run.
local load = rawget(_G, "loadstring") or load
local code = "local function %s(n) local x = 0 for i = 1, n do x = (x + i) %% 7 end return x end "
  .. "return %s(...) + 1"
local spent = { less = 0, more = 0 }

while os.clock() < tonumber(arg[1]) do
  for name, rounds in pairs { less = 40000, more = 120000 } do
    local chunk = load(code:format(name, name), "=" .. name)
    local began = os.clock()
    chunk(rounds)
    spent[name] = spent[name] + os.clock() - began
    chunk = nil -- luacheck: ignore 311
    collectgarbage()
  end
end
for name, seconds in pairs(spent) do print(name, seconds) end
