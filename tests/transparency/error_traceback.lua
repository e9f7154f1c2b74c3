-- Errors in coroutines must keep their values, positions and tracebacks; the
-- profiler may add no frame and must not disturb a dead coroutine's stack.
local compile = rawget(_G, "loadstring") or load
local job = assert(compile([[
local function inner(problem)
  local clue = "kept"
  for _ = 1, 4000000 do end
  error(problem)
end
local function outer(problem) coroutine.yield() inner(problem) end
outer(...)
]], "=job"))

local co = coroutine.create(job)
coroutine.resume(co, "broken")
print(debug.traceback(co, "suspended"))
print(coroutine.resume(co))
print(debug.traceback(co, "dead"))
print(debug.getlocal(co, 1, 2))

local problem = {}
local step = coroutine.wrap(job)
step(problem)
print("same error object", select(2, pcall(step)) == problem)
