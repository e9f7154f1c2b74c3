-- Uses each call of the API, with names that would harm a careless reader.
local luaprof = require("luaprof")

local HOSTILE = "</script><img src=x onerror=alert(1)>\"'&\\\27[2J\255"
local ONCE_ASLEEP = 'until read -r _ _ state _ </proc/$PPID/stat; [ "$state" = S ]; do :; done; '

local function spin(seconds)
    local stop = os.clock() + seconds
    repeat until os.clock() >= stop
end

local function worker()
    for _, job in ipairs({ "job one", HOSTILE, "job three" }) do
        luaprof.name(job)
        local _ <close> = luaprof.zone("request") -- it outlives the slice
        if job == "job one" then luaprof.log("begun") end
        spin(0.002)
        coroutine.yield()
    end
    luaprof.log("the pool is done")
end

local function fail()
    luaprof.begin_zone("doomed")
    luaprof.begin_zone("deeper")
    spin(0.03)
    error("expected")
end

local pool = coroutine.wrap(worker)
luaprof.gauge("constant", 7)
luaprof.gauge("balance", 0.25)
luaprof.frame()
for frame = 1, 8 do
    luaprof.begin_zone("update")
    luaprof.begin_zone("Paint") -- Chrome has an event of this name
    spin(frame == 5 and 0.1 or 0.004)
    luaprof.end_zone()
    if frame % 2 == 0 then pool() end
    luaprof.end_zone()
    luaprof.begin_zone(HOSTILE)
    if frame == 3 then io.popen(ONCE_ASLEEP .. "sleep 0.02"):read("a") end
    luaprof.end_zone()
    luaprof.count("balance", -1.5)
    luaprof.gauge(HOSTILE, frame % 2 == 0 and 1e308 or -1e308)
    luaprof.gauge("LayoutShift", frame)
    luaprof.log("frame " .. frame)
    luaprof.frame()
end
luaprof.log(HOSTILE)
pcall(fail)
