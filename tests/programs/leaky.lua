-- Never rests. It adds to one table, replaces the entries of another, leaves a larger one alone,
-- and moves its coroutines between two queues.
local settled, recent, backlog = {}, {}, {} -- luacheck: ignore recent
for i = 1, 20000 do settled[i] = { i } end

local function parked()
  while true do coroutine.yield() end
end

local queues = { {}, {} }
for i = 1, 200 do
  queues[1][i] = coroutine.create(parked)
  coroutine.resume(queues[1][i])
end

local function serve(turn)
  recent["key" .. turn], recent["key" .. turn - 500] = { turn }, nil
  if turn % 200 == 0 then backlog[#backlog + 1] = ("x"):rep(500) .. turn end
  local from = turn % 400 < 200 and 1 or 2
  table.insert(queues[3 - from], table.remove(queues[from]) or false)
end

package.loaded.app = { settled = settled, serve = serve }
for turn = 0, math.huge do
  serve(turn)
  if turn == 20000 then
    print("ready")
    io.stdout:flush()
  end
end
