-- Computes for arg[1] seconds, with a system call now and then: that is where a thread is most
-- likely to lose its CPU. Prints the CPU time of both.
local function compute(n)
  local x = 0
  for i = 1, n do x = (x + i) % 8191 end
  return x
end

local calls = 0
while os.clock() < tonumber(arg[1]) do
  compute(12000)
  calls = calls + 1
end
local began = os.clock()
for _ = 1, calls do os.clock() end
local spent = os.clock() - began
print("os.clock", 2 * spent)
print("compute", began - spent)
