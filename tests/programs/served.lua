-- A small server that does what each line of its input says, and answers with what it measured.
local socket = require("socket")
local orders, kept, parked = {}, {}, {}

local function await_reply() coroutine.yield() end

function orders.park(count)
  for _ = 1, count do
    parked[#parked + 1] = coroutine.create(function() await_reply() end)
    coroutine.resume(parked[#parked])
  end
end

function orders.block(seconds)
  local start = socket.gettime()
  socket.sleep(seconds)
  return socket.gettime() - start
end

function orders.hog(seconds)
  local start, x = os.clock(), 0
  while os.clock() < start + seconds do for i = 1, 50000 do x = (x + i) % 7 end end
  return os.clock() - start
end

function orders.keep(count)
  for _ = 1, count do kept[#kept + 1] = ("0123456789"):rep(100) end
end

function orders.fail()
  error("a secret message")
end

function orders.load()
  return load("local secret_code = ... for _ = 1, 3e4 do secret_code[1] = {} end return 0")(kept)
end

function orders.vary(count)
  for i = 1, count do
    local name = "@" .. i .. 'odd"\\\255\n.lua'
    parked[#parked + 1] = coroutine.create(load("coroutine.yield()", name))
    coroutine.resume(parked[#parked])
  end
end

local sources = { { getfd = function() return 0 end }, socket.udp4() }
io.stdin:setvbuf("no")
io.stdout:setvbuf("line")
orders.park(1)
for turn = 1, math.huge do
  if turn <= 10 then coroutine.wrap(function() end)() end
  if turn == 10 then print("ok", os.getenv("LUAPROF_TOKEN")) end
  if #socket.select(sources, nil, turn < 10 and 0.002 or 0.05) > 0 then
    local word, number = (io.read() or "quit"):match("(%a+) ?(.*)")
    if word == "quit" then break end
    print("ok", select(2, coroutine.resume(coroutine.create(orders[word]), tonumber(number))))
  end
end
