-- os.execute and io.popen must report true statuses and output; a profiler
-- inherited by the child must print nothing and hold no pipe open.
local function run()
  print(os.execute("exit 3"))
  print(os.execute("kill -TERM $$"))

  local reader = assert(io.popen("echo out; echo err >&2; sleep 0.05; echo late", "r"))
  print(reader:read("*a"))
  print(reader:close())

  io.stdout:flush()
  local writer = assert(io.popen("tr a-z A-Z", "w"))
  writer:write("through the pipe\n")
  print(writer:close())
end

coroutine.wrap(run)()
