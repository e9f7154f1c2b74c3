-- Keeps COUNT coroutines parked among OBJECTS tables, and then does WORK for ever:
-- "idle" waits for input; "garbage" makes tables; "tasks" makes and drops coroutines as well.
local count, objects, work = tonumber(arg[1]), tonumber(arg[2]), arg[3]
if arg[4] then collectgarbage(arg[4]) end

local function fetch()
  coroutine.yield()
end

local function parked()
  while true do fetch() end
end

local function passing()
  coroutine.yield()
end

local held, tables, recent = {}, {}, {} -- luacheck: ignore recent
for i = 1, count do
  held[i] = coroutine.create(parked)
  coroutine.resume(held[i])
  for _ = 1, objects / count do
    tables[#tables + 1] = {}
    recent[#tables % 100] = {}
  end
end
print("ready")
io.stdout:flush()

if work == "idle" then io.read() end
local turn = 0
while work ~= "idle" do
  turn = turn + 1
  recent[turn % 100] = { turn }
  if work == "tasks" and turn % 10 == 0 then
    coroutine.wrap(passing)()
    coroutine.resume(held[turn % count + 1])
  end
end
