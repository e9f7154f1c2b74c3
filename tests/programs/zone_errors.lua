-- Zones that errors cut short, outside a coroutine and in one. After each, "next" must be where
-- "cut" was, and not within it.
local luaprof = require("luaprof")
local begin_zone, end_zone = luaprof.begin_zone, luaprof.end_zone

local function mark()
    begin_zone("next")
    end_zone()
end

local function fail()
    begin_zone("cut")
    begin_zone("deeper")
    local _ = nil + 1
end

local function other()
    begin_zone("other")
    error({})
end

local function scene(name)
    begin_zone(name)
    assert(not pcall(fail))
    mark()
    for _ = 1, 100 do assert(not xpcall(fail, tostring)) end
    for _, handler in ipairs({ fail, other, mark }) do pcall(handler) end
    assert(pcall(function()
        begin_zone("kept")
        assert(not pcall(error))
        mark()
        end_zone()
    end))
    assert(not pcall(fail))
    end_zone()
end

scene("main")
coroutine.wrap(scene)("coroutine")
begin_zone("resumer")
assert(not coroutine.resume(coroutine.create(fail)))
mark()
end_zone()
