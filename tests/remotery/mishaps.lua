-- Coroutines, errors, and calls that do not pair up.
local rmt = require("binding")
local C, equal = rmt.C, rmt.equal
local trees, instance = rmt.gather(), C.CreateGlobalInstance()

local function task(name)
    rmt.open(name, rmt.RECURSIVE)
    rmt.open(name, rmt.RECURSIVE)
    coroutine.yield()
    rmt.leaf("step")
    rmt.close()
    rmt.close()
end
local a, b = coroutine.wrap(task), coroutine.wrap(task)
a("a") b("b") a() b()
equal(rmt.texts(trees), "a*2(b*2(step) step)")

rmt.close()
for _ = 1, 3 do
    rmt.open("frame", rmt.ROOT)
    pcall(function() rmt.open("cut") error() end)
end
rmt.leaf("recovered", rmt.ROOT)
equal(rmt.texts(trees), "frame(cut), frame(cut), frame(cut), recovered")
assert(rmt.last_error():find("RMTSF_Root"))

coroutine.resume(coroutine.create(function() rmt.open("dies") error() end))
rmt.leaf(nil, rmt.ROOT)
equal(rmt.texts(trees), "dies, ")

local calls = 0
rmt.settings.sampletree_handler = function()
    calls = calls + 1
    rmt.leaf("in handler")
    assert(calls > 1, "thrown")
end
assert(select(2, pcall(rmt.leaf, "handled")):find("thrown"))
rmt.leaf("handled")
equal(calls, 2)
C.DestroyGlobalInstance(instance)
