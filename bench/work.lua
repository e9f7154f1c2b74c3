-- One kind of work, COUNT times. Prints the CPU seconds that it took. With a third argument it
-- does so for each line of input.
local kind, count, on_request = ...
count = assert(tonumber(count), "usage: work.lua KIND COUNT")
local resume, yield = coroutine.resume, coroutine.yield
local prepare = {}

-- A coroutine that yields from four frames deep: the worst case for a profiler of coroutines.
function prepare.switch()
    local function fourth()
        while true do yield() end
    end
    -- None of these is a tail call, which would erase its frame.
    local function third() fourth() end
    local function second() third() end
    local task = coroutine.create(function() second() end)
    return function()
        for _ = 1, count do resume(task) end
        assert(coroutine.status(task) == "suspended")
    end
end

-- Coroutines that each yield once and end.
function prepare.churn()
    local function brief() yield() end
    return function()
        for _ = 1, count do
            local task = coroutine.wrap(brief)
            task()
            task()
        end
    end
end

function prepare.compute()
    local function step(x) return (x * 1103 + 12345) % 65536 end
    local function steps(x)
        for _ = 1, 20 do x = step(x) end
        return x
    end
    return function()
        local x = 1
        for _ = 1, count do x = steps(x) end
    end
end

-- Nothing is kept, so the collector's steps are as frequent as they can be.
function prepare.allocate()
    local kept = {}
    return function()
        for i = 1, count do kept[1] = { i, i } end
    end
end

function prepare.pcall()
    local function nothing() end
    return function()
        for _ = 1, count do pcall(nothing) end
    end
end

local LINE = "a line of forty characters, with its end"

function prepare.write()
    io.output("/dev/null")
    return function()
        for _ = 1, count do io.write(LINE) end
    end
end

function prepare.lines()
    local file = io.tmpfile()
    file:write((LINE:sub(2) .. "\n"):rep(10000))
    return function()
        for _ = 1, count / 10000 do
            file:seek("set")
            for line in file:lines() do assert(line) end
        end
    end
end

local work = prepare[kind]()
repeat
    if on_request and not io.read() then break end
    local start = os.clock()
    work()
    io.stdout:write(os.clock() - start, "\n")
    io.stdout:flush()
until not on_request
