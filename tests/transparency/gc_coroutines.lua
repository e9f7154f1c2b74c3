-- Finished, failed and abandoned coroutines, and the functions they ran, must
-- be collected on time; the profiler may hold no reference to them.
if jit then jit.off() end -- a trace keeps the functions that it has seen
local alive = setmetatable({}, { __mode = "k" })
local finalized = 0
local endings = { coroutine.yield, error, function() end }

local function new_witness()
  local proxy = rawget(_G, "newproxy") -- before 5.2, tables have no finalizers
  local function count() finalized = finalized + 1 end
  if not proxy then return setmetatable({}, { __gc = count }) end
  local witness = proxy(true)
  getmetatable(witness).__gc = count
  return witness
end

local function spawn(ending)
  local witness = new_witness()
  local function body()
    for _ = 1, 30000 do end
    ending(witness)
  end
  local co = coroutine.create(body)
  alive[co], alive[body] = true, true
  coroutine.resume(co)
end

for i = 1, 300 do spawn(endings[i % #endings + 1]) end
collectgarbage()
collectgarbage()
print("survivor", next(alive) ~= nil, "finalized", finalized)
