-- Standard input must reach the script whole; the launcher may not read,
-- replace or close it. Feed it read_stdin.stdin.
local next_line = coroutine.wrap(function()
  coroutine.yield(io.read("*n", "*l"))
  for line in io.lines() do coroutine.yield(#line, line) end
end)

for size, text in next_line do print(size, text) end
print("at end", io.read(0) == nil)
