-- Uses every call of the module. Prints the CPU seconds that it measured in some zones.
local luaprof = require("luaprof")
local begin_zone, end_zone = luaprof.begin_zone, luaprof.end_zone

local function burn(seconds)
    local start = os.clock()
    repeat
        for i = 1, 2000 do local _ = i % 7 end
    until os.clock() - start >= seconds
    return os.clock() - start
end

luaprof.name("director")
local own, others = 0, 0
local function worker(number)
    luaprof.name("worker " .. number)
    begin_zone("task")
    for _ = 1, 3 do
        begin_zone("step")
        own = own + burn(0.01)
        coroutine.yield()
        end_zone()
    end
    end_zone()
end

local workers = { coroutine.create(worker), coroutine.create(worker) }
luaprof.frame()
for _ = 1, 4 do
    begin_zone("update")
    for number, co in ipairs(workers) do assert(coroutine.resume(co, number)) end
    end_zone()
    local scope = luaprof.zone("draw")
    others = others + burn(0.02)
    scope:close()
    luaprof.frame()
end

for i = 1, 1000 do
    begin_zone("tiny")
    luaprof.count("ticks")
    luaprof.count("half", -0.5)
    luaprof.gauge("level", 500 - i)
    end_zone()
end
luaprof.log("first")
coroutine.wrap(function(text) luaprof.log(text) end)("<second>\n\"\255")
print(own, others, luaprof.is_recording(), luaprof.input())
