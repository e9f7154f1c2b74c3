-- Coroutines on luv that await timers, file calls and Lua work on pool threads.
local uv = require "luv"
local jobs, wanted = 0, tonumber(os.getenv "REQUESTS")
local function await(start)
  local co = coroutine.running()
  start(function(...) assert(coroutine.resume(co, ...)) end)
  return coroutine.yield()
end
local function sleep(ms)
  local t = uv.new_timer()
  await(function(k) t:start(ms, 0, k) end)
  t:close()
end
local function stat(path) return await(function(k) uv.fs_stat(path, k) end) end
local pending = {}
local pool = uv.new_work(function(id, n) -- runs in a separate Lua state on a pool thread
  local x = 0
  for i = 1, n do x = x + i % 7 end
  return id, x
end, function(id, x) pending[math.floor(id)](x) end)
local function crunch(id) return await(function(k) pending[id] = k; pool:queue(id, 20000) end) end
local function spawn(f, ...)
  local function task(...) assert(xpcall(f, debug.traceback, ...)) end
  assert(coroutine.resume(coroutine.create(task), ...))
end
local function indexer(id)
  while jobs < wanted do jobs = jobs + 1; stat("."); crunch(id); sleep(2) end
end
for id = 1, 8 do spawn(indexer, id) end
uv.run()
print(jobs)
