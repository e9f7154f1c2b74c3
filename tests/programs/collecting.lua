-- Keeps the collector busy in the way that its first argument names, and prints what that took.
-- With a second argument the collector is stopped, as a control.
local select = require("socket").select
local ways, kept = {}, {}

local function fill(count)
  for i = 1, count do kept[i] = {} end
  collectgarbage()
  if arg[2] then collectgarbage("stop") end
end

local banner = ("x"):rep(200000)
local function label(frame)
  for i = 1, 10 do kept.label = frame .. i .. banner end -- allocates: pauses
end

-- A weak table is gone through in one step, so now and then a frame is long.
function ways.pauses()
  local weak, worst = setmetatable({}, { __mode = "k" }), 0
  fill(600000)
  for i, entity in ipairs(kept) do weak[entity] = i end
  kept.weak = weak
  for frame = 1, 100 do
    select(nil, nil, 0.001)
    local began = os.clock()
    label(frame)
    worst = math.max(worst, os.clock() - began)
  end
  select(nil, nil, 0.001)
  print(worst * 1e9)
end

local function make_vector(i) return { i, i } end -- allocates: share

-- A cycle starts almost as soon as the last has ended.
function ways.share()
  if _VERSION == "Lua 5.4" then collectgarbage("incremental") end
  collectgarbage("setpause", _VERSION == "Lua 5.1" and 101 or 105)
  collectgarbage("setstepmul", _VERSION == "Lua 5.1" and 4000 or 1000)
  fill(50000)
  local began = os.clock()
  repeat
    for i = 1, 10000 do kept.last = make_vector(i) end
  until os.clock() - began > (arg[2] and 0.05 or 0.3)
end

ways[arg[1]]()
os.exit(0)
