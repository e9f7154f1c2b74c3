-- Has coroutines in each state, and does what each line of its input says. The one that reads runs
-- inside another.
local function parked()
    coroutine.yield()
    print("never resumed")
end

local function step()
    while true do coroutine.yield() end
end

local function spin(seconds)
    local stop, sum = os.clock() + seconds, 0
    while os.clock() < stop do
        for i = 1, 100000 do sum = sum + i % 7 end
    end
    return sum
end

local held, worker = {}, coroutine.create(step)
for i = 1, 50 do
    held[i] = coroutine.create(parked)
    coroutine.resume(held[i])
end
coroutine.resume(worker)

local function obey()
    print("ok", os.clock(), #held)
    io.stdout:flush()
    local line = io.read()
    if not line then os.exit(0) end
    local word, number = line:match("(%a+) ?([%d.]*)")
    if word == "resume" then
        for _ = 1, tonumber(number) do assert(coroutine.resume(worker)) end
    elseif word == "spin" then
        spin(tonumber(number))
    elseif word == "exit" then
        os.exit(tonumber(number))
    end
    return word
end

local function reader()
    while obey() ~= "leave" do spin(0) end
    coroutine.yield()
    print("never resumed")
end

local function outer()
    held.reader = coroutine.create(reader)
    assert(coroutine.resume(held.reader))
    while true do obey() end
end

assert(coroutine.resume(coroutine.create(outer)))
