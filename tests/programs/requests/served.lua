-- Servers of several shapes on cqueues; the argument chooses one. One that measures its
-- requests prints them in lines of "TASK NANOSECONDS".
local cqueues = require "cqueues"
local condition = require "cqueues.condition"

local loop, shapes, running = cqueues.new(), {}, true
local lengths = {}

local function note(task, began)
  lengths[#lengths + 1] = ("%s %.0f"):format(task, (cqueues.monotime() - began) * 1e9)
end

local function every(interval, count, action)
  for n = 1, count do
    action(n)
    cqueues.sleep(interval)
  end
end

local function query(seconds)
  cqueues.sleep(seconds)
end

local function thumbnail(seconds)
  query(seconds)
end

local function mail()
  query(0.02)
  query(0.02)
end

local queue, filled = {}, condition.new()

local function push(job)
  queue[#queue + 1] = job
  filled:signal(1)
end

local function pop()
  while #queue == 0 do
    filled:wait()
  end
  return table.remove(queue, 1)
end

local function worker()
  while true do
    local job = pop()
    job(0.01)
  end
end

-- Healthy shapes

function shapes.pool() -- in its bursts a worker finds its next job without a wait
  for _ = 1, 8 do loop:wrap(worker) end
  every(0.012, 100, function(n)
    for _ = 1, n % 30 == 0 and 60 or 1 do push(n % 3 == 0 and mail or thumbnail) end
  end)
  cqueues.sleep(0.6)
end

function shapes.timers()
  local function timer(delay) cqueues.sleep(delay) end
  every(0.002, 300, function() loop:wrap(timer, -0.02 * math.log(1 - math.random())) end)
end

function shapes.long_poll()
  local news, handlers = condition.new(), {}
  function handlers.item()
    local began = cqueues.monotime()
    query(0.03)
    note("handlers.item", began)
  end
  function handlers.events()
    local began = cqueues.monotime()
    news:wait(0.3)
    note("handlers.events", began)
  end
  local function serve(path)
    handlers[path]()
  end
  local function read_piece() query(0.01) end
  local function gather()
    local began = cqueues.monotime()
    for _ = 1, 3 do read_piece() end
    note("gather", began)
  end
  every(0.002, 300, function(n)
    loop:wrap(serve, n % 50 == 0 and "events" or "item")
    loop:wrap(gather)
  end)
  cqueues.sleep(0.3)
end

function shapes.routines()
  local function patrol(first)
    for step = first, first + 200 do
      cqueues.sleep(0.002)
      if step % 50 == 0 then cqueues.sleep(0.1) end
    end
  end
  for n = 1, 4 do loop:wrap(patrol, 10 * n) end
  cqueues.sleep(1)
end

function shapes.warm_up()
  local connected = 0
  local function handle()
    if connected < 4 then
      connected = connected + 1
      query(0.1)
    end
    query(0.002)
  end
  every(0.004, 200, function() loop:wrap(handle) end)
end

function shapes.generators()
  local function numbers(count)
    for n = 1, count do coroutine.yield(n) end
  end
  every(0.001, 100, function(n)
    for _ in coroutine.wrap(function() numbers(n % 50 == 0 and 30 or 1) end) do query(0.002) end
  end)
end

function shapes.idle_workers() -- their work is only a sleep, and their input has no telling name
  local box = {}
  function box.get()
    while #queue == 0 do filled:wait() end
    return table.remove(queue)
  end
  local function claim() return (box.get()) end
  local function by_result()
    while true do
      local job = claim()
      cqueues.sleep(job)
    end
  end
  local function by_get()
    while true do
      local seconds = box:get()
      cqueues.sleep(seconds)
    end
  end
  loop:wrap(by_result)
  loop:wrap(by_get)
  every(0.005, 60, function() push(0.002) end)
  cqueues.sleep(1)
end

function shapes.opcodes() -- one of them always takes long
  local function look_up() query(0.002) end
  local function back_up() query(0.2) end
  local function serve(op)
    if op == 1 then
      back_up()
    elseif op == 2 then
      look_up()
    end
  end
  every(0.002, 300, function(n) loop:wrap(serve, n % 50 == 0 and 1 or 2) end)
  cqueues.sleep(0.2)
end

-- Shapes with a fault

function shapes.slow_job()
  for _ = 1, 16 do loop:wrap(worker) end
  local resized = 0
  local function resize(seconds)
    resized = resized + 1
    thumbnail(resized % 40 == 0 and 0.5 or seconds)
  end
  every(0.01, 150, function(n) push(n % 3 == 0 and mail or resize) end)
  cqueues.sleep(0.6)
end

function shapes.deadlock()
  local function hold(lock)
    while lock.is_held do lock.freed:wait() end
    lock.is_held = true
  end
  local function free(lock)
    lock.is_held = false
    lock.freed:signal()
  end
  local function transfer(first, second, pause_at)
    for n = 1, math.huge do
      hold(first)
      while n == pause_at and not second.is_held do cqueues.sleep(0.001) end
      hold(second)
      free(second)
      free(first)
      cqueues.sleep(0.002)
    end
  end
  local accounts, ledger = {freed = condition.new()}, {freed = condition.new()}
  local function pay() transfer(accounts, ledger, 30) end
  local function audit() transfer(ledger, accounts) end
  loop:wrap(pay)
  loop:wrap(audit)
  loop:wrap(worker)
  every(0.005, 20, function() push(thumbnail) end)
  while not (accounts.is_held and ledger.is_held) do cqueues.sleep(0.01) end
  cqueues.sleep(1.5)
end

loop:wrap(function()
  shapes[arg[1]]()
  running = false
end)
while running do assert(loop:step()) end
print(table.concat(lengths, "\n"))
