-- The same coroutines on every Lua. The test finds lines by their "at:" marks.
local jit = rawget(_G, "jit")
assert(not jit or jit.status(), "the JIT is off")

local function spin() -- hot enough to be compiled
  local sum = 0
  for i = 1, 200 do sum = sum + i % 7 end
  return sum
end

local function pause(...) -- at: pause
  spin()
  coroutine.yield(...) -- at: pause yields
end

local queue = {}
function queue:take()
  pause(self) -- at: take pauses
end

local function worker(rounds) -- at: worker
  for _ = 1, rounds do
    queue:take() -- at: worker takes
  end
end

local function numbers() -- at: numbers
  for i = 1, 4 do
    coroutine.yield(i) -- at: numbers yields
  end
end

local function consumer() -- at: consumer
  for _ in coroutine.wrap(numbers) do
    assert(not coroutine.resume((coroutine.running()))) -- refused, so not a resume
    coroutine.yield() -- at: consumer yields
  end
end

local function faulty() -- at: faulty
  coroutine.yield() -- at: faulty yields
  error("planned")
end

local function forgotten() -- at: forgotten
  coroutine.yield() -- at: forgotten yields
end

local function finish(co, ...)
  while coroutine.resume(co, ...) do end -- the last is refused, or fails
  assert(not coroutine.resume(co))
end

for _ = 1, 10 do finish(coroutine.create(worker), 300) end
for _ = 1, 20 do finish(coroutine.create(consumer)) end
for _ = 1, 3 do finish(coroutine.create(faulty)) end
local kept = coroutine.create(forgotten)
assert(coroutine.resume(kept))
print(coroutine.status(kept))
