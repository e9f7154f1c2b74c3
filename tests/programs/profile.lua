-- The module "profile". Prints what it and os.clock say of a coroutine that is often suspended,
-- for each way to resume and yield.
local profile = require("profile")

local function burn(seconds)
    local start = os.clock()
    repeat until os.clock() - start >= seconds
    return os.clock() - start
end

local function measure(resume, yield)
    local co = coroutine.create(function(...)
        local own = 0
        assert(select("#", ...) == 2)
        profile.start()
        for i = 1, 3 do
            own = own + burn(0.01)
            assert(yield(i, nil) == -i)
        end
        print(profile.stop(), own)
    end)
    assert(select("#", resume(co, nil, nil)) == 3)
    for i = 1, 3 do
        burn(0.01)
        assert(resume(co, -i))
    end
    assert(resume(co) == false)
end

measure(profile.resume, profile.yield)
measure(profile.resume, coroutine.yield)
measure(coroutine.resume, profile.yield)

profile.start()
assert(not pcall(profile.yield)) -- the clock goes on
local burnt = burn(0.03)
print(profile.stop(), burnt)

assert(select(2, pcall(profile.stop)):find("without"))
profile.start()
assert(select(2, pcall(profile.start)):find("more than once"))
assert(profile.stop() >= 0)
assert(not pcall(profile.stop))
assert(not pcall(profile.resume, 1))

local seen = setmetatable({}, { __mode = "k" })
local function abandon()
    local co = coroutine.create(function()
        profile.start()
        profile.yield()
    end)
    seen[co] = true
    profile.resume(co)
end
coroutine.wrap(abandon)()
collectgarbage()
collectgarbage()
assert(next(seen) == nil, "a coroutine is kept alive")
