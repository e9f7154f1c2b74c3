-- An HTTP server in Neovim, with a coroutine for each connection. BUG=block or hog plants a bug.
-- luacheck: read globals vim
local BUG, served = os.getenv "BUG", 0
local function waker()
  local co = coroutine.running()
  return function(...) assert(coroutine.resume(co, ...)) end
end
local function sleep(ms) -- vim.defer_fn now and then waits until 'updatetime' has passed
  local timer = vim.loop.new_timer()
  timer:start(ms, 0, waker())
  coroutine.yield()
  timer:close()
end
local function receive(client)
  local wake = waker()
  client:read_start(function(_, data) client:read_stop(); wake(data) end)
  local data = coroutine.yield()
  return data
end
local function words(text)
  local function split() for w in text:gmatch "%w+" do coroutine.yield(w) end end
  return coroutine.wrap(split)
end
local function run_formatter() os.execute "sleep 0.05" end -- BUG=block: should be a job
local function sort_imports() -- BUG=hog: never yields
  local stop, sum = os.clock() + 0.05, 0
  while os.clock() < stop do
    for i = 1, 1e5 do sum = sum + i % 7 end
  end
  return sum
end

local function handle_item()
  served = served + 1
  local n, letters = served, 0
  sleep(1)
  if BUG == "block" and n % 1250 == 0 then run_formatter() end
  if BUG == "hog" and n % 1250 == 0 then sort_imports() end
  for w in words(("alpha beta "):rep(10)) do letters = letters + #w end
  return tostring(letters)
end
local function connection(client)
  while receive(client) do
    local body = handle_item()
    client:write("HTTP/1.1 200 OK\r\nContent-Length: " .. #body .. "\r\n\r\n" .. body)
  end
  client:close()
end
local server = vim.loop.new_tcp()
assert(server:bind("127.0.0.1", tonumber(os.getenv "PORT")))
assert(server:listen(128, function()
  local client = vim.loop.new_tcp()
  server:accept(client)
  coroutine.wrap(connection)(client)
end))
