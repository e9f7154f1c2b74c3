-- Waits for a line inside a coroutine. Then it leaves that, has another one collect it, and makes
-- new ones, one of which takes its address.
local function say()
    print("ok")
    io.stdout:flush()
    return io.read()
end

local function doomed()
    repeat until say() == "leave"
end

local function collect()
    collectgarbage()
    collectgarbage()
end

collectgarbage("stop")
coroutine.wrap(doomed)()
coroutine.wrap(collect)()
repeat
    for _ = 1, 1000 do coroutine.create(say) end
until not say()
