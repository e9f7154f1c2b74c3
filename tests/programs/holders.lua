-- Holds memory in every way that Lua can. Prints the bytes that each holder added to the heap, then
-- the whole heap, and waits for its input.
local kept = {}
collectgarbage("stop")
if jit then jit.off() end -- its traces would be charged to whichever holder came first

local function heap()
  collectgarbage()
  collectgarbage()
  collectgarbage("stop")
  return collectgarbage("count") * 1024
end

local function measure(name, plant)
  local before = heap()
  plant()
  io.write(("%s %.0f\n"):format(name, heap() - before))
end

local function records(count)
  local list = {}
  for i = 1, count do list[i] = { i, i, name = true } end
  return list
end

local function weak(mode) return setmetatable({}, { __mode = mode }) end

measure("cache", function()
  local entries = {}
  for i = 1, 3000 do entries[("%60d"):format(i)] = { body = ("x"):rep(200) .. i } end
  package.loaded.cache = { entries = entries }
end)

measure("upvalue", function()
  local backlog = records(2000)
  _G.handler = function() return backlog end
end)

measure("local", function()
  _G.worker = coroutine.create(function(...)
    local buffer = records(2000)
    coroutine.yield()
    return buffer, ...
  end)
  coroutine.resume(_G.worker, 1, 2)
end)

measure("stack", function() kept.list = records(2000) end)
measure("registry", function() debug.getregistry().pool = records(2000) end)
measure("metatable", function() _G.object = setmetatable({}, { __index = records(2000) }) end)
measure("key", function() _G.set = { [records(2000)] = true } end)
measure("index", function() _G.servers = { {}, { log = records(2000) } } end)

measure("numbers", function()
  _G.samples = {}
  for i = 1, 30000 do _G.samples[i] = i end
end)

measure("chain", function()
  _G.queue = {}
  for _ = 1, 3000 do _G.queue = { next = _G.queue } end
end)

measure("ring", function()
  local lru = { map = {} }
  for i = 1, 2000 do
    lru.head = { older = lru.head }
    lru.map[i] = lru.head
    if lru.head.older then lru.head.older.newer = lru.head end
  end
  _G.lru = lru
end)

measure("shared", function()
  _G.by_id, _G.index = records(2000), { sorted = {} }
  for i, record in ipairs(_G.by_id) do _G.index.sorted[i] = record end
end)

measure("weak", function()
  _G.seen, _G.app = weak("v"), { state = { owner = { items = records(2000) } } }
  _G.seen.items = _G.app.state.owner.items
end)

measure("ephemeron", function()
  _G.notes, _G.subject = weak("k"), {}
  _G.notes[_G.subject] = records(2000)
end)

if _VERSION < "Lua 5.4" then -- from then on only C can make a userdata that has user values
  measure("user", function()
    local attach = debug.setuservalue or debug.setfenv
    _G.file = rawget(_G, "newproxy") and _G.newproxy() or io.tmpfile()
    attach(_G.file, records(2000))
  end)
end

measure("constant", function()
  _G.template = (rawget(_G, "loadstring") or load)("return '" .. ("x"):rep(200000) .. "'", "=t")
end)

measure("hostile", function() _G['\27[2J"\0\255\n'] = { ["end"] = records(2000) } end)

if jit then
  local ffi = require("ffi")
  ffi.cdef("typedef struct { char bytes[100]; } block;")
  measure("cdata", function()
    _G.blocks = { ffi.new("char[?]", 1000) }
    for i = 2, 2000 do _G.blocks[i] = i % 2 == 0 and ffi.new("block") or ffi.new("int[?]", 25) end
  end)
end

local live = heap()
_G.seen.dropped, _G.notes[{}] = records(2000), 1
for i = 1, 1000 do _G.dropped = { function() return i end, {} } end
local total = collectgarbage("count") * 1024
io.write(("garbage %.0f\ntotal %.0f\nready\n"):format(total - live, total))
io.stdout:flush()
io.read(1) -- for a whole line, LuaJIT would first enlarge its buffer
print(#kept.list)
