-- Huge, binary, empty and stripped chunk names must not overrun or confuse
-- the code that records a stack.
local compile = rawget(_G, "loadstring") or load
local source = "for _ = 1, 4000000 do end coroutine.yield('ran')"
local names = { ("n"):rep(2 ^ 20), "@" .. ("dir/"):rep(5000), "=%s%n\"\\\n\255\254;", "" }

for _, name in ipairs(names) do
  print(#name, coroutine.wrap(assert(compile(source, name)))())
end
print("stripped", coroutine.wrap(assert(compile(string.dump(compile(source), true))))())
