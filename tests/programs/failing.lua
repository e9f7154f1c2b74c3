-- Ends coroutines with errors of each kind, arg[1] times. With arg[2] it first waits for a line.
collectgarbage "stop" -- so that no table takes the address of an earlier one
local function run(body, ...) assert(not coroutine.resume(coroutine.create(body), ...)) end

-- Faults
local function parse_job(job)
  local size = job.payload.size -- the index fails
  return size
end
local function mailer()
  coroutine.yield()
  parse_job {}
end
local function numbered(n) error("no user " .. n .. " with password hunter2") end
local function asserted() assert(nil, "closed") end
local function says_more() error("connection closed", 0) end
local function with_message() error { code = 7, message = "quota exceeded" } end
local function with_fields() error { status = "gone", code = -410, retry = false, at = {} } end
local function with_item() error { "wrapped by try" } end
local function with_number() error(404, 0) end
local function long() error("x" .. ("é"):rep(500), 0) end
local function marked_up() error("<b>\27[2J\255\"\nsecond line", 0) end
local function with_tostring()
  error(setmetatable({ {} }, { __tostring = function() os.exit(3) end }))
end
local function of_class() error(setmetatable({}, { __index = { message = "not found" } })) end
local function peer_gone() error "closed" end
local function inner() error "deep down" end
local function outer() coroutine.wrap(inner)() end
local function rethrower(work) error(select(2, pcall(work)), 0) end
local function first_cause() error "one" end
local function second_cause() error "two" end

-- Endings
local STOP, NAMED, HANDLE = {}, { name = "StopIteration" }, io.stdin
local function by_sentinel() error(STOP) end
local function by_named() error(NAMED) end
local function by_userdata() error(HANDLE) end
local function by_word() error("cancelled", 0) end
local function by_sentence() error "Task was cancelled" end
local function by_false() error(false) end

if arg[2] then
  print "ok"
  io.flush()
  io.read()
end
for n = 1, tonumber(arg[1]) do
  local mail = coroutine.create(mailer)
  coroutine.resume(mail)
  coroutine.resume(mail)
  run(numbered, n)
  run(rethrower, first_cause)
  run(rethrower, second_cause)
  for _, body in ipairs {
    says_more, asserted, with_message, with_fields, with_item, with_number, long, marked_up,
    with_tostring, outer, by_sentinel, by_sentinel, by_named, by_userdata, by_word, by_sentence,
    by_false, of_class, peer_gone,
  } do
    run(body)
  end
end
print "ok"
io.flush()
if arg[2] then io.read() end
