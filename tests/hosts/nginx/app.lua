-- A handler for nginx, with a light thread for each request. BUG=block, growth or churn plants
-- a bug.
-- luacheck: globals ngx
local ffi = require "ffi"
ffi.cdef "int usleep(unsigned);"

local BUG = os.getenv "BUG" -- read in the master, since workers have no environment
local app, served = {}, 0

local function retry_backoff() -- BUG=block: should be ngx.sleep
  ffi.C.usleep(50000)
end

local history = {}
local function keep_history() -- BUG=growth: nothing trims it
  history[served] = served .. ("."):rep(4000)
end

local function copy_settings() -- BUG=churn: garbage for each request, and an eager collector
  for i = 1, 600 do history[0] = { i } end
end
if BUG == "churn" then
  for i = 1, 60000 do history[i] = { i } end
  collectgarbage("setpause", 102)
  collectgarbage("setstepmul", 2000)
end

local function query_db()
  ngx.sleep(0.001)
  return "row"
end

function app.handle_item()
  served = served + 1
  if BUG == "block" and served % 500 == 0 then retry_backoff() end
  if BUG == "growth" then keep_history() end
  if BUG == "churn" then copy_settings() end
  local _, row = ngx.thread.wait(ngx.thread.spawn(query_db))
  ngx.header.content_length = #row
  ngx.print(row)
end

return app
