-- A loop whose jumps land just after lines that hardly run: 5 runs once, and 10 never.
if arg[2] == "interpret" then require("jit").off() end
local function step(n)
  local name = tostring(n)
  local x, i = 0.5, 0
  while i < n do
    if i >= 0 then
      x = x * 0.999 + 1.0
    else
      x = 0
    end
    i = i + 1
  end
  return x, name
end
while os.clock() < tonumber(arg[1]) do step(1e6) end
