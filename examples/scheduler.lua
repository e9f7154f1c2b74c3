-- A small cooperative scheduler, and tasks that use it well and badly.
--
--     luaprof run -- lua5.4 examples/scheduler.lua
--
-- A task yields to let the others run. Two tasks here do not play fair, one fails, and one waits
-- for ever. The profile shows which, and on what line.

local ready = {}

local function spawn(body, ...)
    table.insert(ready, { task = coroutine.create(body), arguments = { ... } })
end

local function wake(task)
    table.insert(ready, { task = task, arguments = {} })
end

-- Goes to the back of the line.
local function pause()
    wake(coroutine.running())
    coroutine.yield()
end

local function run()
    while #ready > 0 do
        local turn = table.remove(ready, 1)
        local ok, problem = coroutine.resume(turn.task, table.unpack(turn.arguments))
        if not ok then print("a task failed: " .. problem) end
    end
end

-- A channel carries values from task to task. A receiver sleeps until there is one.
local function channel()
    return { values = {}, receivers = {} }
end

local function send(to, value)
    table.insert(to.values, value)
    if #to.receivers > 0 then wake(table.remove(to.receivers, 1)) end
end

local function receive(from)
    while #from.values == 0 do
        table.insert(from.receivers, (coroutine.running()))
        coroutine.yield()
    end
    return table.remove(from.values, 1)
end

local function is_prime(number)
    for divisor = 2, math.floor(math.sqrt(number)) do
        if number % divisor == 0 then return false end
    end
    return number > 1
end

local function count_primes(first, last)
    local count = 0
    for number = first, last do
        if is_prime(number) then count = count + 1 end
    end
    return count
end

local JOBS, JOB_SIZE, WORKERS = 400, 500, 4
local jobs, results, shutdown = channel(), channel(), channel()

local function producer()
    for job = 1, JOBS do
        send(jobs, job)
        pause()
    end
    for _ = 1, WORKERS do send(jobs, false) end
end

local function worker()
    while true do
        local job = receive(jobs)
        if not job then return end
        send(results, count_primes((job - 1) * JOB_SIZE + 1, job * JOB_SIZE))
    end
end

local function collector()
    local total = 0
    for _ = 1, JOBS do total = total + receive(results) end
    print(("%d primes up to %d"):format(total, JOBS * JOB_SIZE))
end

-- Blocks the whole thread: no other task runs while it waits for the command.
local function backup()
    for _ = 1, 3 do
        for _ = 1, 100 do pause() end
        os.execute("sleep 0.08")
    end
end

-- Computes for a long time without a yield.
local function audit()
    for _ = 1, 150 do pause() end
    print(("the audit found %d"):format(count_primes(1, JOBS * JOB_SIZE)))
end

local function load_settings(path)
    pause()
    assert(io.open(path)):close()
end

-- Nothing is ever sent on this channel.
local function watchdog()
    receive(shutdown)
    print("shutting down")
end

spawn(producer)
for _ = 1, WORKERS do spawn(worker) end
spawn(collector)
spawn(backup)
spawn(audit)
spawn(load_settings, "no-such-settings.conf")
spawn(watchdog)
run()
