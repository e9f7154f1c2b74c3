-- Serves /item from Prosody's pooled runners, waiting once in each request.
-- luacheck: read globals module
local async = require "util.async"

local function query_db()
  local wait, done = async.waiter()
  module:add_timer(0.001, function() done() end)
  wait()
end

local function handle_item()
  query_db()
  return "row"
end

module:depends "http"
module:provides("http", { default_path = "/", route = { ["GET /item"] = handle_item } })
