-- Allocates about MEGABYTES in six ways, and prints the bytes of each line as Lua counts them.
-- Usage: allocating.lua MEGABYTES [wait]
local megabytes, waits = ...
local kept = {}

local function vector(i)
    return { x = i, y = i, z = i }
end

-- The constructors share a register and follow a call, so a saved position would be the wrong one.
local function work(only, count)
    for i = 1, count do
        local number = math.abs(i)
        if only == 0 or only == 1 then
            kept[1] = {}
        end
        if only == 0 or only == 2 then
            kept[2] = { number, number, number, number, number, number }
        end
        if only == 0 or only == 3 then
            kept[3] = vector(number)
        end
        if only == 0 or only == 4 then
            kept[4] = function() return number end
        end
        if only == 0 or only == 5 then
            kept[5] = kept.prefix .. kept.numbers[i % 1000 + 1] .. kept.numbers[i % 997 + 1]
        end
        if only == 0 or only == 6 then
            kept[6] = string.sub(kept.noise, i % 99991 + 1, i % 99991 + 200)
        end
    end
end
local lines = { 15, 18, 7, 24, 27, 30 }

-- 5.1 and LuaJIT keep one copy of each string, so these must differ.
local noise = {}
kept.prefix, kept.numbers = ("x"):rep(100), {}
for i = 1, 1000 do kept.numbers[i] = ("%04d"):format(i) end
for i = 1, 10100 do noise[i] = ("%010d"):format(i * 7919) end
kept.noise = table.concat(noise)

local function bytes_of(only)
    collectgarbage()
    collectgarbage("stop")
    work(only, 1) -- a collection shrinks the stack
    local before = collectgarbage("count")
    work(only, 100)
    local bytes = (collectgarbage("count") - before) * 1024 / 100
    collectgarbage("restart")
    return bytes
end

local each, sum = {}, 0
work(0, 1)
if jit then jit.off() end
for only in ipairs(lines) do
    each[only] = bytes_of(only)
    sum = sum + each[only]
end
if jit then jit.on() end

if waits then
    print("ok")
    io.stdout:flush()
    io.read()
end
local count = math.floor(tonumber(megabytes) * 1024 * 1024 / sum)
work(0, count)
for only, line in ipairs(lines) do
    io.write(("%d:%.0f "):format(line, each[only] * count))
end
print()
io.stdout:flush()
if waits then io.read() end
