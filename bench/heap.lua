-- Holds about COUNT objects in one SHAPE, and waits for its input.
local count, shape = tonumber(arg[1]), arg[2]
local shapes = {}

function shapes.cache() -- a walk meets its keys, records and texts in no order of address
  local entries = {}
  for i = 1, count / 3 do entries["key" .. i] = { body = "text" .. i } end
  return entries
end

function shapes.list() -- as deep as can be, and an array holds each node too
  local list = { nodes = {} }
  for i = 1, count do
    list.head = { next = list.head }
    list.nodes[i] = list.head
  end
  return list
end

package.loaded.held = shapes[shape]()
collectgarbage()
print(collectgarbage("count") * 1024)
io.stdout:flush()
io.read()
