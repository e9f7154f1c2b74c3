-- For trace_places.c. Each call of mark passes its own line, and each line that allocates says so.
local ffi = require "ffi"
ffi.cdef "int mark(int line);"
local C, sin, insert = ffi.C, math.sin, table.insert
local keep = {}

local function leaf(x)
  local y = sin(x)
  y = y + C.mark(9)
  return y * 3
end
local function middle(x)
  local y = leaf(x) + 1
  return y + C.mark(14)
end
local function rare(x)
  return sin(x + 1) + C.mark(17)
end
local function tail(x) return leaf(x + 2) end
local function sum(...)
  local a, b = ...
  return a + b + C.mark(22)
end
local Shape = {}
Shape.__index = Shape
function Shape:area(x)
  if self.round then
    return x * 3.1 + C.mark(28)
  end
  return x * self.side + C.mark(30)
end
local Sum = {}
function Sum.__add(_, x)
  local y = x + C.mark(34)
  return y
end
function Sum.__index(_, x)
  local y = x + C.mark(38)
  return y
end
local function adder(n)
  return function(x)
    return x + n + C.mark(43)
  end
end
local function point(i)
  local p = { i, i } -- allocates
  local q = { x = 1, y = i } -- allocates
  keep[1], keep[2] = p, q
end
local function label(i)
  local a = "a" .. i -- allocates
  local b = ("%d b"):format(i) -- allocates
  local c = tostring(i + 0.5) -- allocates
  keep[3], keep[4], keep[5] = a, b, c
end
local function grow(i)
  local list = {} -- allocates
  keep[6] = list
  insert(list, i) -- allocates
  list.name = i -- allocates
  keep[7] = ffi.new("int[40]") -- allocates
end
local function fib(n)
  if n < 2 then return n + C.mark(65) end
  return fib(n - 1) + fib(n - 2) + C.mark(66)
end

local shapes = { setmetatable({ round = true }, Shape), setmetatable({ side = 2 }, Shape) }
local adders, object, total = { adder(1), adder(2), adder(3), adder(4) }, setmetatable({}, Sum), 0
for i = 1, 400 do
  if i % 4 == 0 then total = total + rare(i) else total = total + middle(i) end
end
for i = 1, 400 do total = total + tail(i) + sum(i, 2) end
for i = 1, 400 do total = total + shapes[i % 2 + 1]:area(i) end
for i = 1, 400 do total = total + select(2, pcall(middle, i)) end
for i = 1, 400 do total = total + adders[i % 4 + 1](i) end
for i = 1, 400 do total = total + (object + i) + object[i] end
for i = 1, 400 do
  point(i)
  label(i)
  grow(i)
end
total = total + fib(20)

local Pair = { __index = {} }
function Pair.__index.size(pair)
  return pair.a + C.mark(88)
end
function Pair.__mul(pair, factor)
  local size = pair.b * factor
  return size / C.mark(92)
end
local pair = ffi.metatype("struct { double a, b; }", Pair)(1, 2)
for _ = 1, 400 do total = total + pair:size() end
for i = 1, 400 do total = total + pair * i end
return total, keep
