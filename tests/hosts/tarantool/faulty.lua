-- Fibers with one fault each, beside some that only wait. It runs for arg[1] rounds, or without
-- that until it is ended, and prints what it measured of itself.
local clock = require "clock"
local ffi = require "ffi"
local fiber = require "fiber"

ffi.cdef "int usleep(unsigned);"

local rounds = tonumber(arg[1]) or math.huge
local never, turns = fiber.channel(), {}
local crunched, kept = 0, {}

local function crunch()
    local began, sum = clock.thread(), 0
    repeat
        for i = 1, 1e5 do sum = sum + i % 7 end
    until clock.thread() > began + 0.03
    crunched = crunched + clock.thread() - began
end

local function nap()
    ffi.C.usleep(30000)
end

local function hoard()
    for i = 1, 20000 do kept[i] = { i } end
    collectgarbage()
end

local function await_reply()
    never:get()
end

local function leak()
    for _ = 1, 5 do fiber.create(await_reply) end
end

local function generate()
    while true do
        fiber.sleep(0.001)
        coroutine.yield()
    end
end

local function worker(name, work)
    local turn = fiber.channel()
    turns[#turns + 1] = turn
    fiber.create(function()
        fiber.name(name)
        while turn:get() do work() end
    end)
end

local function idle()
    fiber.sleep(1000)
end

local function check(order)
    if order.is_late then box.error(box.error.PROC_LUA, "too late") end
    assert(order.price.amount)
end

local function fail(order)
    assert(not pcall(error, "caught"))
    check(order)
end

require("jit").off(worker, true) -- a trace would inline the work
worker("cruncher", crunch)
worker("napper", nap)
worker("hoarder", hoard)
worker("leaker", leak)
worker("reader", coroutine.wrap(generate))
fiber.create(idle):name("idler")
fiber.create(fail, {})
fiber.create(fail, { is_late = true })
fiber.create(function() fiber.sleep(1000) end):cancel()
fiber.sleep(0.01)
print "ready"
io.stdout:flush()

local round = 0
while round < rounds do
    round = round + 1
    for _, turn in ipairs(turns) do
        turn:put(true)
        fiber.sleep(0.005)
    end
end
print(math.floor(crunched * 1e9))
os.exit(0)
