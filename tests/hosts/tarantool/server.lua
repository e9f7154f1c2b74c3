-- A healthy database, and clients that call it over a socket in the working folder.
local fiber = require "fiber"
local net = require "net.box"

local CLIENTS, CALLS = 8, tonumber(arg[1])

box.cfg {
    listen = "unix/:./tarantool.sock",
    feedback_enabled = false,
    log = "tarantool.log",
    memtx_memory = 64 * 1024 * 1024,
}
box.schema.user.grant("guest", "super")
local orders = box.schema.space.create "orders"
orders:create_index "primary"

local function store(id)
    orders:replace { id, ("item"):rep(id % 20) }
end

function _G.place_order(id)
    store(id)
    return orders:get(id)
end

local done = fiber.channel(CLIENTS)

local function client(number)
    local connection = net.connect "unix/:./tarantool.sock"
    for call = 1, CALLS do
        assert(connection:call("place_order", { number * CALLS + call }))
    end
    connection:close()
    done:put(true)
end

for number = 1, CLIENTS do fiber.create(client, number) end
for _ = 1, CLIENTS do done:get() end
print(orders:count())
os.exit(0)
