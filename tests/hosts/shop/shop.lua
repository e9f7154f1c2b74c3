-- A shop behind one router, for nginx. With BUG=slow, one request in a hundred of each of three
-- endpoints is slow: for its upstream, for a lock, and for the size of its body.
-- luacheck: globals ngx
local BUG = os.getenv "BUG" == "slow" -- read in the master, since workers have no environment
local PORT = tonumber(os.getenv "PORT")
local M, served = {}, {}

local function is_unlucky(endpoint)
  served[endpoint] = (served[endpoint] or 0) + 1
  return BUG and served[endpoint] % 100 == 50
end

local function reply(body)
  ngx.header.content_length = #body
  ngx.print(body)
end

local function load_price(item)
  local upstream = ngx.socket.tcp()
  assert(upstream:connect("127.0.0.1", PORT))
  assert(upstream:send("GET /prices/" .. item .. " HTTP/1.0\r\n\r\n"))
  local answer = assert(upstream:receive "*a")
  return answer:match "%d+$"
end

local locked_until = 0

local function lock_stock()
  while ngx.now() < locked_until do
    ngx.sleep(0.005)
  end
end

local function decode_json(text)
  local values = {}
  for key, value in text:gmatch '"(%w+)":(%d+)' do
    values[key] = tonumber(value)
  end
  return values
end

function M.checkout()
  reply(load_price(is_unlucky "checkout" and "rare" or "usual"))
end

function M.reserve()
  if is_unlucky "reserve" then locked_until = ngx.now() + 0.4 end
  lock_stock()
  ngx.sleep(0.002)
  reply "reserved"
end

function M.import()
  local body = ('"price":12,'):rep(is_unlucky "import" and 500000 or 10)
  ngx.sleep(0.002)
  reply(tostring(decode_json(body).price))
end

local endpoints = {["/checkout"] = M.checkout, ["/reserve"] = M.reserve, ["/import"] = M.import}

function M.route()
  endpoints[ngx.var.uri]()
  return ngx.exit(ngx.HTTP_OK)
end

return M
