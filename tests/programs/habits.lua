-- Uses memory in the way that its first argument names. The second may be a mode for the collector.
-- A line that leaks says so in a comment, with the habit's name.
local select = require("socket").select
local habits, kept = {}, {}
local unpack = table.unpack or unpack -- luacheck: ignore
local ROW = { ("x"):rep(100):byte(1, -1) } -- a copy takes 0.8 to 1.6 KB

local function idle(turns)
  for _ = 1, turns do select(nil, nil, 0.002) end
end

-- Runs each request in a coroutine, 100 to a turn, and then goes on waiting for some turns.
local function serve(requests, handle, idle_turns)
  for turn = 0, requests / 100 - 1 + (idle_turns or 0) do
    for id = turn * 100 + 1, math.min(turn * 100 + 100, requests) do coroutine.wrap(handle)(id) end
    select(nil, nil, 0.002)
  end
end

local function litter(id, pieces)
  for i = 1, pieces do kept.last = { id, i, unpack(ROW) } end
end

local function load(count)
  local rows = {}
  for i = 1, count do rows[i] = { i, "row" .. i } end
  return rows
end

local function compute(seconds)
  local sum, finish = 0, os.clock() + seconds
  repeat
    for i = 1, 1e5 do sum = sum + i % 7 end
  until os.clock() >= finish
  return sum
end

local function remember(id)
  kept[#kept + 1] = { id, unpack(ROW) } -- leaks: steady, then_idle, in_big_heap, in_a_script
end

-- These leak.

function habits.steady() serve(10000, remember) end

function habits.then_idle() serve(8000, remember, 200) end

function habits.in_big_heap()
  kept.rows = load(150000)
  serve(20000, function(id)
    litter(id, 10)
    if id % 5 == 0 then remember(id) end
  end)
end

function habits.rarely()
  serve(10000, function(id)
    for i = 1, 20 do
      local reply = { i, unpack(ROW) } -- leaks: rarely
      kept[i == 1 and id % 2 == 0 and id or 0] = reply
    end
  end)
end

function habits.one_array()
  serve(15000, function(id)
    for i = 1, 100 do kept[#kept + 1] = id + i end -- leaks: one_array
  end)
end

function habits.backlog()
  local first, last = 1, 0
  serve(15000, function(id)
    for _ = 1, 3 do
      last = last + 1
      kept[last] = { id, unpack(ROW) } -- leaks: backlog
    end
    kept[first], kept[first + 1], first = nil, nil, first + 2
  end)
end

function habits.in_a_script()
  for id = 1, 20000 do
    litter(id, 3)
    remember(id)
    if id % 100 == 0 then compute(0.001) end
  end
end

function habits.beside_a_cache()
  local cache = {}
  serve(15000, function(id)
    cache[id % 3000] = cache[id % 3000] or { id, unpack(ROW) }
    litter(id, 3)
    kept[id] = { id, unpack(ROW, 50) } -- leaks: beside_a_cache
  end)
end

-- The error ends the script as Ctrl-C would, and no local outlives it.
function habits.until_interrupted()
  serve(10000, remember)
  error("interrupted!")
end

-- These do not.

function habits.garbage()
  serve(10000, function(id) litter(id, 10) end)
end

function habits.cache_fills()
  serve(15000, function(id)
    kept[id % 9000] = kept[id % 9000] or { id, unpack(ROW) }
    litter(id, 2)
  end)
end

function habits.cache_fills_at_random()
  serve(20000, function()
    local key = math.random(6000)
    kept[key] = kept[key] or { key, unpack(ROW) }
  end)
end

function habits.cache_turns_over()
  serve(20000, function(id) kept[id % 2500] = { id, unpack(ROW) } end)
end

function habits.loads_and_serves()
  kept.rows = load(200000)
  serve(5000, function(id) litter(id, 2) end)
end

function habits.loads_and_sleeps()
  kept.rows = load(200000)
  idle(100)
end

function habits.loads_and_computes()
  kept.rows = load(200000)
  compute(os.clock())
end

function habits.loads_late()
  serve(10000, function(id)
    if id == 5000 then kept.rows = load(100000) end
  end)
end

function habits.builds_and_drops()
  serve(16000, function(id)
    if id % 4000 == 1 then kept.batch = {} end
    kept.batch[id] = { id, unpack(ROW) }
  end)
end

if arg[2] then collectgarbage(arg[2]) end
habits[arg[1]]()
