-- An alternative, for LUA_INIT: a sampling profiler on debug.sethook, as Lua programmers write one.
-- It takes the stack every 10,000 instructions, in every coroutine.
local counts = {}

local function sample()
    local stack = ""
    for level = 2, 100 do
        local frame = debug.getinfo(level, "Sl")
        if not frame then break end
        stack = stack .. frame.short_src .. ":" .. frame.currentline .. ";"
    end
    counts[stack] = (counts[stack] or 0) + 1
end

local create = coroutine.create
function coroutine.create(body) -- luacheck: ignore 122
    local co = create(body)
    debug.sethook(co, sample, "", 10000)
    return co
end
debug.sethook(sample, "", 10000)
