-- Answers requests, and forgets to trim its history. Record it with:
--   luaprof run -o history -- lua5.4 examples/history.lua
local history = {}

local function render(id)
  local cells = {}
  for column = 1, 20 do cells[column] = ("<td>%d</td>"):format(id * column) end
  return table.concat(cells)
end

local function remember(id, page)
  history[#history + 1] = { id = id, at = os.time(), size = #page }
end

local function handle(id)
  local page = render(id)
  remember(id, page)
end

for id = 1, 100000 do handle(id) end
print(#history .. " requests")
