-- The module "profile". Its resume and its yield each stop and restart a coroutine's clock, so a
-- program need use only one of the two. The clock is the thread's, and is read on the thread that
-- runs the coroutine.
local thread_seconds, begin_zone, end_zone = ...
local error, type = error, type
local resume, running, status, yield =
    coroutine.resume, coroutine.running, coroutine.status, coroutine.yield

local MAIN = {} -- stands for the main thread, which Lua 5.1 does not give

-- By coroutine: its seconds until it was last suspended, and the clock when it went on.
local spent = setmetatable({}, { __mode = "k" })
local since = setmetatable({}, { __mode = "k" })
-- By coroutine: the clock at a yield that has not returned. If it runs all the same, that failed.
local left = setmetatable({}, { __mode = "k" })

---@param co thread|table
local function pause(co, ...)
    if since[co] then spent[co], since[co] = spent[co] + (thread_seconds() - since[co]), nil end
    return ...
end

---@param co thread|table
local function go_on(co, ...)
    if spent[co] and not since[co] then since[co], left[co] = thread_seconds(), nil end
    return ...
end

---@param co thread|table the one that is running
local function pause_own(co)
    local from = since[co] or left[co]
    if not from then return end
    local now = thread_seconds()
    spent[co], since[co], left[co] = spent[co] + (now - from), nil, now
end

local profile = {}

function profile.start()
    local co = running() or MAIN
    if spent[co] then error("this coroutine started profile more than once", 2) end
    spent[co] = 0
    begin_zone()
    go_on(co)
end

---@return number seconds
function profile.stop()
    local co = running() or MAIN
    if not spent[co] then error("profile.stop was called without profile.start", 2) end
    pause_own(co)
    end_zone()
    local seconds = spent[co]
    spent[co], left[co] = nil, nil
    return seconds
end

---@param co thread
function profile.resume(co, ...)
    if type(co) ~= "thread" or status(co) ~= "suspended" then return resume(co, ...) end
    since[co] = nil
    go_on(co)
    return pause(co, resume(co, ...))
end

function profile.yield(...)
    local co = running() or MAIN
    pause_own(co)
    return go_on(co, yield(...))
end

return profile
