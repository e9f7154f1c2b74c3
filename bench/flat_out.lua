-- Resumes a coroutine for so many seconds, and prints how often.
local stop, count = os.time() + tonumber((...)), 0
local resume = coroutine.wrap(function()
    while true do coroutine.yield() end
end)

repeat
    for _ = 1, 1000 do resume() end
    count = count + 1000
until os.time() > stop
io.write(count .. "\n")
