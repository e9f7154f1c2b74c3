---@meta profile

---The CPU time of a coroutine, without the time that it was suspended.
---@class profile
local profile = {}

---Starts the running coroutine's clock. To start it twice is an error.
function profile.start() end

---Stops it. That is an error without a start.
---@return number seconds of CPU since the start
function profile.stop() end

---As `coroutine.resume`, and runs the coroutine's clock meanwhile.
---@param co thread
---@param ... any
---@return boolean success
---@return any ...
function profile.resume(co, ...) end

---As `coroutine.yield`, and stops the clock meanwhile.
---@async
---@param ... any
---@return any ...
function profile.yield(...) end

return profile
