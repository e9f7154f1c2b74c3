-- An HTTP server on cqueues. BUG=block, hog, leak, growth or churn plants a bug.
local cqueues = require "cqueues"
local socket = require "cqueues.socket"
local condition = require "cqueues.condition"
local BUG = os.getenv "BUG"
local cq, stop, served = cqueues.new(), false, 0
local never = condition.new()

local function render(n)
  local t = {}
  for i = 1, n do t[i] = tostring(i * i) end
  return table.concat(t, ",")
end
local function query_db() cqueues.sleep(0.001) end
local function lookup_owner() -- BUG=block: a shell-out on the event loop
  local p = io.popen("sleep 0.05; echo alice")
  local name = p:read "*l"
  p:close()
  return name
end
local function export_report() -- BUG=hog: quadratic, never yields, and is long on any processor
  local rows, dups, ends = {}, 0, os.clock() + 0.05
  while #rows < 2500 or os.clock() < ends do
    local id = #rows + 1
    for j = 1, #rows do if rows[j] == id then dups = dups + 1 end end
    rows[id] = id
  end
  return dups
end
local function await_audit_ack() never:wait() end -- BUG=leak: nobody signals
local history = {}
local function keep_history(n) -- BUG=growth: nothing trims it
  history[n] = ("."):rep(2000) .. n
end
local function copy_settings() -- BUG=churn: garbage for each request, and an eager collector
  for i = 1, 1200 do history[0] = { i } end
end
if BUG == "churn" then
  for i = 1, 5000 do history[i] = { i } end
  collectgarbage("incremental", 104, 1000)
end

local function handle_item()
  served = served + 1
  local n = served
  query_db()
  if BUG == "block" and n % 2000 == 0 then lookup_owner() end
  if BUG == "hog" and n % 2000 == 0 then export_report() end
  if BUG == "leak" and n % 10 == 0 then cq:wrap(await_audit_ack) end
  if BUG == "growth" then keep_history(n) end
  if BUG == "churn" then copy_settings() end
  return render(50)
end
local function connection(con)
  con:setmode("bl", "bf")
  while true do
    local line = con:read "*l"
    if not line then break end
    repeat local h = con:read "*l" until not h or h == "\r" or h == ""
    if line:find "/quit" then stop = true end
    local body = stop and "bye" or handle_item()
    con:write("HTTP/1.1 200 OK\r\nContent-Length: ", #body, "\r\n\r\n", body)
    con:flush()
  end
end
local srv = assert(socket.listen { host = "127.0.0.1", port = os.getenv "PORT" })
cq:wrap(function()
  for con in srv:clients() do
    cq:wrap(function() pcall(connection, con); con:close() end)
  end
end)
while not stop do assert(cq:step(1)) end
print(served)
