-- An action and a service for HAProxy. BUG=block plants a bug.
-- luacheck: read globals core
do -- haproxy writes no pidfile in the foreground
  local s, f = assert(io.open "/proc/self/stat"), assert(io.open("pid", "w"))
  f:write(s:read "n"); f:close(); s:close()
end
local block = os.getenv "BUG" == "block" and require "socket".sleep
local n = 0
local function burn(k) local x = 0; for i = 1, k do x = x + i % 7 end; return x end
local function retry_backoff() block(0.05) end -- BUG=block: should be core.msleep
core.register_action("check_token", { "http-req" }, function()
  n = n + 1
  if block and n % 500 == 0 then retry_backoff() end
  core.msleep(1)
end)
core.register_service("report", "http", function(applet)
  local body = tostring(burn(10000))
  core.msleep(2)
  applet:set_status(200)
  applet:add_header("content-length", #body)
  applet:start_response()
  applet:send(body)
end)
core.register_task(function() while true do burn(1000); core.msleep(100) end end)
