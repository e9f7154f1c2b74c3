-- Short fibers with stacks so large that LuaJIT unmaps them, some cancelled, and full collections.
-- It runs for arg[1] rounds, or without that until it is ended.
local fiber = require "fiber"

local function descend(depth)
    if depth == 0 then
        fiber.sleep(0.001)
        return #{ {}, {} }
    end
    local a, b, c, d, e, f, g, h = depth, 2, 3, 4, 5, 6, 7, 8
    return descend(depth - 1) + a + b + c + d + e + f + g + h
end

local function job(number)
    if number % 3 == 0 then return coroutine.wrap(descend)(2000) end
    descend(2000)
end

print "ready"
io.stdout:flush()
for _ = 1, tonumber(arg[1]) or math.huge do
    for number = 1, 20 do
        local started = fiber.create(job, number)
        if number % 5 == 0 then started:cancel() end
    end
    fiber.info()
    fiber.sleep(0.001)
    collectgarbage()
end
print "done"
os.exit(0)
