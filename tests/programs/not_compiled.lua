-- Code that LuaJIT cannot compile, beside code that it can. The argument chooses what runs.
local function compiled(n)
  local sum = 0
  for i = 1, 40 * n do sum = sum + i * 1.5 % 7 end
  return sum
end
local function with_closure(n)
  local last
  for i = 1, n do
    last = function() return i end
  end
  return last
end
local function on_branch(n)
  local last, sum = nil, 0
  for i = 1, n do
    if i > 200 and i % 2 == 0 then
      last = function() end
    end
    sum = sum + i
  end
  return last, sum
end
local function switched_off(n)
  local sum = 0
  for i = 1, 10 * n do sum = sum + i % 7 end
  return sum
end
jit.off(switched_off)

local function spend(seconds, work)
  local began = os.clock()
  repeat work(2000) until os.clock() > began + seconds
  return os.clock() - began
end

if arg[1] == "flush" then
  for _ = 1, 3 do
    spend(0.08, compiled)
    jit.flush()
  end
  spend(0.08, compiled)
elseif arg[1] == "forget" then
  spend(0.1, with_closure)
  for _ = 1, 80 do -- other failures push it out of LuaJIT's cache
    loadstring("for _ = 1, 100 do local _ = function() end end")()
  end
  print("ok")
  io.stdout:flush()
  io.read()
  spend(0.3, with_closure)
else
  print(spend(0.15, compiled), spend(0.15, switched_off))
  spend(0.15, with_closure)
  spend(0.15, on_branch)
end
