-- Work of many shapes. With the argument "self", it counts its own instructions by a hook, and
-- prints them for each function's first line and for each coroutine's.
local jit = rawget(_G, "jit")
if jit then jit.off() end

local function sum(n)
    local total = 0
    for i = 1, n do total = total + i % 7 end
    return total
end

local function fibonacci(n)
    if n < 2 then return n end
    return fibonacci(n - 1) + fibonacci(n - 2)
end

local odd
local function even(n) return n == 0 or not not odd(n - 1) end
function odd(n) return n ~= 0 and not not even(n - 1) end

local function before(a, b) return a < b end

local function fail() error(sum(3)) end

local function tail(...) return sum(select("#", ...)) end

local function brief() coroutine.yield(sum(2)) end

local function steady()
    for _ = 1, 50 do coroutine.yield(sum(100)) end
end

local function work(start)
    sum(20000)
    fibonacci(14)
    even(150)
    table.sort({5, 3, 9, 1, 7, 2, 8}, before)
    for _ = 1, 20 do pcall(fail) end
    for _ = 1, 20 do tail(1, 2, 3) end
    for i = 1, 30 do
        local co = start(i == 1 and steady or brief)
        repeat coroutine.resume(co) until coroutine.status(co) == "dead"
    end
end

local by_function, by_body, bodies = {}, {}, {}
local function hook()
    local line, body = debug.getinfo(2, "S").linedefined, bodies[coroutine.running() or 0]
    by_function[line] = (by_function[line] or 0) + 1
    if body then by_body[body] = (by_body[body] or 0) + 1 end
end

if ... ~= "self" then return work(coroutine.create) end
debug.sethook(hook, "", 1)
work(function(body)
    local co = coroutine.create(body)
    bodies[co] = debug.getinfo(body, "S").linedefined
    if not jit then debug.sethook(co, hook, "", 1) end
    return co
end)
debug.sethook()
for line, count in pairs(by_function) do print("function", line, count) end
for line, count in pairs(by_body) do print("body", line, count) end
