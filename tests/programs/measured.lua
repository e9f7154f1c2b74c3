-- Prints "NAME STATE NANOSECONDS" for the threads or the coroutines that it runs.
local measure = require "measure"

local US, MS = 1000, 1000000
local GOAL = 200 * MS
local CPU, IO, FUTEX, SLEEP = "on-cpu", "off-cpu-io", "off-cpu-futex", "off-cpu-waiting"

-- Yields after each step, until it has spent the goal in each of the states.
local function take_turns(spent, step, ...)
    repeat
        local done = true
        for _, state in ipairs {...} do
            if (spent[state] or 0) < GOAL then
                local took = measure.spend(state, step)
                if state ~= CPU then spent[state] = (spent[state] or 0) + took end
                done = false
                coroutine.yield()
            end
        end
    until done
end

local function cruncher(spent) take_turns(spent, 2 * MS, CPU) end
local function reader(spent) take_turns(spent, 1 * MS, IO, SLEEP) end
local function mixed(spent) take_turns(spent, 500 * US, CPU, FUTEX) end
local function slow(spent) take_turns(spent, GOAL, CPU, SLEEP) end

local function coroutines()
    local results, running = {}, {}
    for name, body in pairs {cruncher = cruncher, reader = reader, mixed = mixed, slow = slow} do
        results[name], running[name] = {[CPU] = 0}, coroutine.create(body)
    end
    while next(running) do
        for name, co in pairs(running) do
            local spent, before = results[name], measure.cpu_time()
            assert(coroutine.resume(co, spent))
            spent[CPU] = spent[CPU] + measure.cpu_time() - before
            if coroutine.status(co) == "dead" then running[name] = nil end
        end
    end
    results.reader[CPU] = nil -- too little to compare
    return results
end

local function threads()
    return measure.threads(GOAL, "long", GOAL, "medium", 8 * MS, "short", 400 * US)
end

-- Slices too short to time one by one.
local function switches()
    local step = coroutine.wrap(function()
        while true do
            for _ = 1, 1000 do end
            coroutine.yield()
        end
    end)
    while measure.cpu_time() < GOAL do
        for _ = 1, 5000 do step() end
    end
    return {["lua5.4"] = {[CPU] = measure.cpu_time()}}
end

local kinds = {threads = threads, coroutines = coroutines, switches = switches}
for name, spent in pairs(kinds[arg[1]]()) do
    for state, ns in pairs(spent) do print(name, state, ns) end
end

-- Closing the state would unload the module under its threads.
os.exit(true)
